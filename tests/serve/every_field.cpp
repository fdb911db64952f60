// Sends frames with all that one can carry, and prints all that comes back.
// A line of input: image depth stamp x y z qx qy qz qw. Arguments: socket fx fy cx cy.
#include <iomanip>
#include <iostream>
#include <opencv2/imgcodecs.hpp>

#include "vpr_client.hpp"

struct DecimalComma : std::numpunct<char> {
  char do_decimal_point() const override { return ','; }
};

void print(const char* key, const std::vector<double>& values) {
  std::cout << '"' << key << "\": [";
  for (std::size_t index = 0; index < values.size(); ++index) std::cout << (index ? "," : "") << values[index];
  std::cout << "], ";
}

void print(std::int64_t query, const vpr::Match& match, const std::vector<double>& map_pose) {
  std::cout << std::setprecision(17) << '{';
  print("pose", match.pose);
  print("information", match.information);
  print("body_pose", match.body_pose);
  print("body_information", match.body_information);
  print("map_pose", map_pose);
  print("numbers", {match.stamp, match.score, 1.0 * match.has_scale, 1.0 * match.inliers, 1.0 * match.own,
                    1.0 * (match.sensor == "front")});
  std::cout << "\"ids\": [" << query << ',' << match.id << "]}\n";
}

int main(int, char** arguments) {
  std::locale::global(std::locale(std::locale::classic(), new DecimalComma));  // As Qt programs have in Germany.
  vpr::Client client("robot one", arguments[1]);
  std::string image_file, depth_file;
  double stamp;
  for (std::int64_t id = 1LL << 60; std::cin >> image_file >> depth_file >> stamp; ++id) {
    cv::Mat padded, depth;
    const cv::Mat image = cv::imread(image_file);
    cv::copyMakeBorder(image, padded, 0, 0, 0, 3, cv::BORDER_CONSTANT);
    cv::imread(depth_file, cv::IMREAD_UNCHANGED).convertTo(depth, CV_32F, 1.0 / 1024);
    vpr::Frame frame(padded.colRange(0, image.cols));
    frame.depth = depth;
    frame.id = id;
    frame.stamp = stamp;
    frame.sensor = "front";
    frame.gps = {47.5, 8.25, 400, 50};
    frame.pose.resize(7);
    for (double& number : frame.pose) std::cin >> number;
    for (int index = 2; index < 6; ++index) frame.camera.intrinsics.push_back(std::atof(arguments[index]));
    frame.camera.distortion = {0.001, 0, 0, 0};
    frame.camera.body_from_camera = {1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0};
    const vpr::Result result = client.process(frame);
    if (result.loop) print(result.id, result.matches[0], result.map_pose);
    if ((id & 31) == 31) {
      const vpr::Match found = client.locate(frame, 1).at(0);
      print(-1, found, found.map_pose);
    }
  }
  client.reset();
  try {
    client.save();
  } catch (const vpr::Error& error) {
    std::cerr << error.what();
  }
}
