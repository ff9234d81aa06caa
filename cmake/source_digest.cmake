# Run as a script, with ROOT and OUTPUT: writes a C file that holds a digest of the library's whole source.
file(GLOB_RECURSE files RELATIVE ${ROOT} ${ROOT}/include/*.h ${ROOT}/src/*.c ${ROOT}/src/*.h ${ROOT}/src/*.proto)
set(listing "")
foreach(file ${files})
  file(SHA256 ${ROOT}/${file} sum)
  string(APPEND listing "${sum} ${file}\n")
endforeach()
string(SHA256 sum "${listing}")
file(WRITE ${OUTPUT} "#include \"base/source_digest.h\"\n\nconst char source_digest[] = \"${sum}\";\n")
