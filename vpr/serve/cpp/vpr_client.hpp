// A client for `vpr serve`. It needs only C++11 and POSIX. MIT licence.
//
//   vpr::Client client;                            // Where DBoW2's database would be made.
//   vpr::Frame frame(image);                       // A cv::Mat, grey or BGR.
//   frame.id = keyframe_id;
//   vpr::Result result = client.process(frame);    // Where its query and add would be called.
//   if (result.loop) close_loop(keyframe_id, result.matches[0].id);
//
// Poses are x y z qx qy qz qw; those that you pass may also be a 3x4 or 4x4 matrix, by rows. An empty vector or NaN
// stands for what is not known. Failures throw vpr::Error. Use a Client from one thread at a time.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <locale>
#include <map>
#include <sstream>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "The protocol is little-endian."
#endif

namespace vpr {

struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Borrows pixels, which must live until the call that sends them returns.
template <typename Sample, int OpenCvDepth>
struct View {
  const Sample* data = nullptr;
  int rows = 0, cols = 0, channels = 1;
  std::size_t step = 0;  // Bytes from one row to the next.

  View() = default;
  View(const Sample* pixels, int height, int width, int samples = 1, std::size_t stride = 0)
      : data(pixels), rows(height), cols(width), channels(samples), step(stride ? stride : row_bytes()) {}
  template <typename Mat, typename = decltype(std::declval<Mat>().depth())>  // cv::Mat, without including it.
  View(const Mat& mat)
      : View(reinterpret_cast<const Sample*>(mat.data), mat.rows, mat.cols, mat.channels(), mat.step) {
    if (data && mat.depth() != OpenCvDepth) throw Error("vpr: images are CV_8U, and depth is CV_32F in metres");
  }
  std::size_t row_bytes() const { return sizeof(Sample) * static_cast<std::size_t>(cols) * channels; }
  std::size_t bytes() const { return data ? row_bytes() * rows : 0; }
  char* copy_to(char* out) const {  // Returns the end.
    for (int row = 0; data && row < rows; ++row, out += row_bytes())
      std::memcpy(out, reinterpret_cast<const char*>(data) + row * step, row_bytes());
    return out;
  }
};
using Image = View<std::uint8_t, 0>;
using Depth = View<float, 5>;

struct Camera {
  std::vector<double> intrinsics;        // fx fy cx cy
  std::vector<double> distortion;        // In OpenCV's order, for a pinhole.
  std::string model;                     // pinhole if empty; fisheye, omni, double_sphere, eucm, fov or equirectangular.
  std::vector<double> body_from_camera;  // The optical frame in the body that `pose` describes.
};

struct Frame {
  explicit Frame(const Image& pixels) : image(pixels) {}

  Image image;
  double stamp = NAN;        // Seconds.
  std::int64_t id = -1;      // Yours, to know it again by. If negative, the frames are counted.
  std::vector<double> pose;  // The body in the odometry frame.
  std::vector<double> gps;   // Latitude, longitude[, altitude[, sigma]].
  Camera camera;
  Depth depth;         // Along the optical axis, registered to the image, at any resolution.
  std::string sensor;  // Which camera, if the robot has several.
};

struct Match {
  std::int64_t id = -1;  // Negative if the place's id is no whole number.
  std::string recording;
  std::string sensor;  // The camera that took the place.
  bool own = false;  // Whether that is this client's recording, so that `id` is one of its own.
  double stamp = NAN, score = NAN;
  std::vector<double> pose;  // The frame's camera in the matched camera's optical frame.
  bool has_scale = false;    // If not, the position in `pose` is only a direction: add no edge.
  int inliers = 0;
  std::vector<double> information;                  // 6x6 by rows, translation before rotation.
  std::vector<double> body_pose, body_information;  // The same between the two bodies.
  std::vector<double> map_pose;                     // From `locate`: the body in the map's frame.
};

struct Result {
  std::int64_t id = -1;
  bool loop = false;  // If so, it is matches[0].
  std::string reason;
  std::vector<Match> matches;    // Best first.
  std::vector<double> map_pose;  // The body in the map's frame.
};

class Client {
 public:
  // A `recording` that the map holds is resumed; an empty one gets a fresh name. Waits until the server is ready.
  explicit Client(const std::string& recording = "", std::string path = "") {
    const char* home = std::getenv("HOME");
    if (path.empty()) path = std::string(home ? home : "") + "/.vpr.sock";
    sockaddr_un address{};
    address.sun_family = AF_UNIX;
    if (path.size() >= sizeof address.sun_path) throw Error("vpr: the socket's path is too long: " + path);
    path.copy(address.sun_path, path.size());
    if (::connect(socket_.number, reinterpret_cast<sockaddr*>(&address), sizeof address) != 0)
      throw Error("vpr: cannot connect to " + path + " (" + std::strerror(errno) + "); start `vpr serve`");
    Block opened = ask("request open\n" + line("recording", recording))[0];
    recording_ = opened["recording"];
    shared_bytes_ = static_cast<std::size_t>(read_number(opened["memory"], 0));
  }

  const std::string& recording() const { return recording_; }

  // Looks for a loop, then keeps the frame if it shows a new view.
  Result process(const Frame& frame) {
    std::vector<Block> blocks = ask("request process\n" + describe(frame), frame.image, frame.depth);
    Result result;
    result.id = read_id(blocks[0]["id"]);
    result.loop = blocks[0]["loop"] == "true";
    result.reason = blocks[0]["reason"];
    result.map_pose = read_numbers(blocks[0]["map_pose"]);
    result.matches = read_matches(blocks);
    return result;
  }

  // The places most like the frame, as for relocalising. Nothing is kept, and only a pose is verified.
  std::vector<Match> locate(const Frame& frame, int top = 5) {
    std::vector<Block> blocks =
        ask("request locate\n" + describe(frame) + line("top", std::to_string(top)), frame.image, frame.depth);
    return read_matches(blocks);
  }

  // Call it when tracking is lost or the odometry restarts. The map stays.
  void reset() { ask("request reset\n"); }

  // Returns when every place so far is on the disk.
  void save() { ask("request save\n"); }

 private:
  using Block = std::map<std::string, std::string>;

  struct Socket {
#ifdef SOCK_CLOEXEC
    const int number = ::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
#else
    const int number = ::socket(AF_UNIX, SOCK_STREAM, 0);
#endif
    Socket() = default;
    Socket(const Socket&) = delete;
    ~Socket() { ::close(number); }
  };

  // Pixels go through it if the server takes it. Only the pages that they fill cost anything.
  struct Memory {
    const std::size_t size = 64 << 20;
    int number = -1;
    void* data = MAP_FAILED;
    Memory() {
#if defined(MFD_ALLOW_SEALING) && defined(F_ADD_SEALS)
      number = ::memfd_create("vpr", MFD_CLOEXEC | MFD_ALLOW_SEALING);
      if (::ftruncate(number, size) == 0 && ::fcntl(number, F_ADD_SEALS, F_SEAL_SHRINK) == 0)
        data = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, number, 0);
#endif
    }
    Memory(const Memory&) = delete;
    ~Memory() {
      if (data != MAP_FAILED) ::munmap(data, size);
      ::close(number);
    }
  };

  struct Prefix {
    char magic[4];
    std::uint32_t text_bytes, pixel_bytes;
  };

  static std::string line(const std::string& key, const std::string& value) {
    if (value.find('\n') != std::string::npos) throw Error("vpr: the " + key + " holds a line break");
    return value.empty() ? "" : key + " " + value + "\n";
  }

  static std::string numbers(const std::string& key, const std::vector<double>& values) {
    std::ostringstream text;
    text.imbue(std::locale::classic());
    text.precision(17);
    for (double value : values) text << value << ' ';
    return line(key, text.str());
  }

  static std::string describe(const Frame& frame) {
    const Image& image = frame.image;
    const Camera& camera = frame.camera;
    if (!image.bytes()) throw Error("vpr: the image is empty");
    std::string text = numbers("image", {1.0 * image.rows, 1.0 * image.cols, 1.0 * image.channels});
    if (frame.depth.bytes()) text += numbers("depth", {1.0 * frame.depth.rows, 1.0 * frame.depth.cols});
    if (frame.id >= 0) text += line("id", std::to_string(frame.id));
    return text + numbers("stamp", {frame.stamp}) + numbers("pose", frame.pose) + numbers("gps", frame.gps) +
           line("sensor", frame.sensor) + numbers("intrinsics", camera.intrinsics) + line("model", camera.model) +
           numbers("distortion", camera.distortion) + numbers("body_from_camera", camera.body_from_camera);
  }

  static std::vector<double> read_numbers(const std::string& value) {
    std::istringstream text(value);
    text.imbue(std::locale::classic());
    std::vector<double> values;
    for (double number; text >> number;) values.push_back(number);
    return values;
  }

  static double read_number(const std::string& value, double otherwise = NAN) {
    const std::vector<double> values = read_numbers(value);
    return values.empty() ? otherwise : values[0];
  }

  static std::int64_t read_id(const std::string& value) {
    const std::int64_t id = std::strtoll(value.c_str(), nullptr, 10);
    return std::to_string(id) == value ? id : -1;
  }

  std::vector<Match> read_matches(std::vector<Block>& blocks) const {
    std::vector<Match> matches(blocks.size() - 1);
    for (std::size_t index = 0; index < matches.size(); ++index) {
      Block& block = blocks[index + 1];
      Match& match = matches[index];
      match.id = read_id(block["match_id"]);
      match.recording = block["match_recording"];
      match.sensor = block["match_sensor"];
      match.own = match.recording == recording_;
      match.stamp = read_number(block["match_stamp"]);
      match.score = read_number(block["score"]);
      match.has_scale = block["has_scale"] == "true";
      match.inliers = static_cast<int>(read_number(block["inliers"], 0));
      std::string pose;
      for (const char* axis : {"x", "y", "z"}) pose += block[(match.has_scale ? "" : "direction_") + std::string(axis)] + " ";
      for (const char* part : {"qx", "qy", "qz", "qw"}) pose += block[part] + " ";
      match.pose = read_numbers(pose);
      match.information = read_numbers(block["information"]);
      match.body_pose = read_numbers(block["body_pose"]);
      match.body_information = read_numbers(block["body_information"]);
      match.map_pose = read_numbers(block["map_pose"]);
    }
    return matches;
  }

  std::vector<Block> ask(const std::string& text, const Image& image = Image(), const Depth& depth = Depth()) {
    std::size_t pixel_bytes = image.bytes() + depth.bytes();
    if (text.size() > (64u << 10) || pixel_bytes > (256u << 20))
      throw Error("vpr: a message holds at most 64 KiB of text and 256 MiB of pixels");
    if (pixel_bytes <= shared_bytes_) {
      image.copy_to(depth.copy_to(static_cast<char*>(memory_.data)));
      pixel_bytes = 0;
    }
    Prefix prefix = {{'V', 'P', 'R', '1'}, static_cast<std::uint32_t>(text.size()), static_cast<std::uint32_t>(pixel_bytes)};
    const std::string head = std::string(reinterpret_cast<char*>(&prefix), sizeof prefix) + text;
    // If it fails, the server may still have said why.
    if (write(head.data(), head.size()) && pixel_bytes && write(depth)) write(image);

    read(&prefix, sizeof prefix);
    if (std::memcmp(prefix.magic, "VPR", 3) != 0) throw Error("vpr: another program is on that socket");
    std::string reply(prefix.text_bytes, '\0');
    read(&reply[0], reply.size());
    std::vector<Block> blocks(1);
    std::istringstream lines(reply);
    for (std::string entry; std::getline(lines, entry);) {
      const std::size_t space = entry.find(' ');
      if (entry.empty()) blocks.emplace_back();
      else blocks.back()[entry.substr(0, space)] = entry.substr(space + 1);
    }
    if (blocks[0].count("error")) throw Error("vpr: " + blocks[0]["error"]);
    return blocks;
  }

  template <typename Pixels>
  bool write(const Pixels& view) {
    const char* first = reinterpret_cast<const char*>(view.data);
    if (!first || view.step == view.row_bytes()) return write(first, view.bytes());
    std::vector<char> packed(view.bytes());
    view.copy_to(packed.data());
    return write(packed.data(), packed.size());
  }

  bool write(const char* data, std::size_t size) {
    for (std::size_t done = 0; done < size;) {
      const ssize_t count = send(data + done, size - done);
      if (count > 0) {
        done += count;
      } else if (errno != EINTR) {
        ::shutdown(socket_.number, SHUT_WR);  // Or the server would wait for the rest, and we for the server.
        return false;
      }
    }
    return true;
  }

  ssize_t send(const char* data, std::size_t size) {
    iovec piece = {const_cast<char*>(data), size};
    msghdr message{};
    message.msg_iov = &piece;
    message.msg_iovlen = 1;
    alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
    if (recording_.empty() && memory_.data != MAP_FAILED) {  // The first message offers the memory.
      message.msg_control = control;
      message.msg_controllen = sizeof control;
      cmsghdr* const rights = CMSG_FIRSTHDR(&message);
      rights->cmsg_level = SOL_SOCKET;
      rights->cmsg_type = SCM_RIGHTS;
      rights->cmsg_len = CMSG_LEN(sizeof(int));
      std::memcpy(CMSG_DATA(rights), &memory_.number, sizeof(int));
    }
    return ::sendmsg(socket_.number, &message, MSG_NOSIGNAL);
  }

  void read(void* data, std::size_t size) {
    for (std::size_t done = 0; done < size;) {
      const ssize_t count = ::recv(socket_.number, static_cast<char*>(data) + done, size - done, 0);
      if (count > 0) done += count;
      else if (count == 0 || errno != EINTR) throw Error("vpr: the server has gone; start it, and make a new Client");
    }
  }

  Socket socket_;
  Memory memory_;
  std::size_t shared_bytes_ = 0;
  std::string recording_;
};

}  // namespace vpr
