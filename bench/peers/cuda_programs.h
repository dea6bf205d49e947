// The programs that gpuyard has exported, so that a peer runs the same kernels.
#pragma once

#include <fstream>
#include <iterator>

#include "cuda_context.h"

namespace bench {

inline std::map<std::string, CUmodule> programs;

inline Reply import(const Arguments &a) {
	std::ifstream file(a.at(0) + ".kernel", std::ios::binary);
	std::string symbol;
	if (!std::getline(file, symbol)) fail("cannot read " + a.at(0) + ".kernel");
	MUST(cuModuleLoadData(&programs[a.at(0)], std::string(std::istreambuf_iterator<char>(file), {}).c_str()));
	return {};
}

} // namespace bench
