// With `vpr serve` running: vpr_example IMAGE...
#include <iostream>
#include <opencv2/imgcodecs.hpp>

#include "vpr_client.hpp"

int main(int count, char** arguments) try {
  vpr::Client client;
  std::cout << "query_id,match_id,match_recording,score\n";
  for (int index = 1; index < count; ++index) {
    const cv::Mat image = cv::imread(arguments[index], cv::IMREAD_ANYCOLOR);
    vpr::Frame frame(image);
    frame.id = index - 1;
    const vpr::Result result = client.process(frame);
    if (result.loop) {
      const vpr::Match& match = result.matches[0];
      std::cout << result.id << ',' << match.id << ',' << match.recording << ',' << match.score << std::endl;
    }
  }
} catch (const vpr::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
