# Writes the C++ file OUT, which holds the texts of FILES; see device/gpu/kernels.hpp.
string(REPLACE "," ";" FILES "${FILES}")
list(LENGTH FILES count)
set(source "#include \"device/gpu/kernels.hpp\"\nconst SourceFile kSourceFiles[] = {\n")
foreach(path IN LISTS FILES)
  file(READ ${path} text)
  string(APPEND source "{\"${path}\", R\"source(${text})source\"},\n")
endforeach()
file(WRITE ${OUT} "${source}};\nconst int kSourceFileCount = ${count};\n")
