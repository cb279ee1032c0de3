"""The C++ core, behind one wrapper module per part."""
