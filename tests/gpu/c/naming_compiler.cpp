// Stands in for hipRTC. It adds a line to the file "compiled" for each kernel, and makes no code.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>

using Job = std::string*;

extern "C" {

int hiprtcVersion(int* major, int* minor) { return *major = 9, *minor = 0; }

int hiprtcCreateProgram(Job* job, const char* source) {
  *job = new std::string(source);
  for (char& letter : **job) letter = letter == '\n' ? ' ' : letter;
  return 0;
}

int hiprtcAddNameExpression(Job job, const char* name) { return *job += name, 0; }

int hiprtcCompileProgram(Job job) {
  std::FILE* file = std::fopen("compiled", "a");
  std::fprintf(file, "%s\n", job->c_str());
  return std::fclose(file) || std::getenv("REFUSE");
}

int hiprtcGetLoweredName(Job, const char* name, const char** lowered) { return *lowered = name, 0; }
int hiprtcGetCodeSize(Job, size_t* size) { return *size = 4, 0; }
int hiprtcGetCode(Job, char* code) { return std::memcpy(code, "code", 4), 0; }
int hiprtcGetProgramLogSize(Job, size_t* size) { return *size = 8, 0; }
int hiprtcGetProgramLog(Job, char* log) { return std::memcpy(log, "the log", 8), 0; }
int hiprtcDestroyProgram(Job* job) { return delete *job, 0; }
}
