// For each image file named on standard input, prints the CPU and wall seconds of `process`.
#include <chrono>
#include <ctime>
#include <iostream>
#include <opencv2/imgcodecs.hpp>

#include "vpr_client.hpp"

int main(int, char** arguments) {
  vpr::Client client("", arguments[1]);
  for (std::string file; std::getline(std::cin, file);) {
    const cv::Mat image = cv::imread(file);
    const auto began = std::chrono::steady_clock::now();
    const double used = std::clock();
    client.process(vpr::Frame(image));
    const std::chrono::duration<double> waited = std::chrono::steady_clock::now() - began;
    std::cout << (std::clock() - used) / CLOCKS_PER_SEC << ' ' << waited.count() << std::endl;
  }
}
