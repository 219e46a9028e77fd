// Sends one 8-bit grey frame to a streamdet daemon and prints what it found.
//
//   sudo apt install g++ libzmq3-dev cppzmq-dev libmsgpack-cxx-dev
//   g++ -std=c++17 -DMSGPACK_NO_BOOST send_frame.cpp -lzmq -o send_frame
//   streamdet run --bank vehicles.npz &
//   ./send_frame pixels.raw ROWS COLS [FRAMES_ADDRESS RESULTS_ADDRESS]

#include <chrono>
#include <cstdint>
#include <fstream>
#include <iostream>
#include <iterator>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include <msgpack.hpp>
#include <zmq_addon.hpp>

using Map = std::map<std::string, msgpack::object>;  // so unknown keys are ignored
const std::string source = "cpp";

void send_frame(zmq::socket_t& socket, uint64_t seq, const std::string& pixels, int rows, int cols) {
    using namespace std::chrono;
    int64_t now_ns = duration_cast<nanoseconds>(system_clock::now().time_since_epoch()).count();
    msgpack::sbuffer header;
    msgpack::packer<msgpack::sbuffer>(header)
        .pack_map(6)
        .pack("v").pack(1)
        .pack("source").pack(source)
        .pack("seq").pack(seq)
        .pack("captured_ns").pack(now_ns)
        .pack("dtype").pack("uint8")
        .pack("shape").pack(std::vector<int>{rows, cols});
    socket.send(zmq::buffer("frames/" + source + "/"), zmq::send_flags::sndmore);
    socket.send(zmq::buffer(header.data(), header.size()), zmq::send_flags::sndmore);
    socket.send(zmq::buffer(pixels), zmq::send_flags::none);
}

// Returns false if no result came in time.
bool print_result(zmq::socket_t& socket) {
    std::vector<zmq::message_t> parts;  // the topic, then the map
    if (!zmq::recv_multipart(socket, std::back_inserter(parts))) return false;
    auto unpacked = msgpack::unpack(parts.at(1).data<char>(), parts.at(1).size());
    auto result = unpacked->as<Map>();
    for (auto& found : result.at("detections").as<std::vector<Map>>()) {
        std::cout << found.at("label").as<std::string>()
                  << " x=" << found.at("x").as<double>()  // takes integers too
                  << " y=" << found.at("y").as<double>()
                  << " confidence=" << found.at("confidence").as<double>() << '\n';
    }
    return true;
}

int main(int argc, char** argv) try {
    if (argc != 4 && argc != 6)
        throw std::runtime_error("give FILE ROWS COLS [FRAMES_ADDRESS RESULTS_ADDRESS]");
    std::ifstream file(argv[1], std::ios::binary);
    std::string pixels(std::istreambuf_iterator<char>(file), {});
    int rows = std::stoi(argv[2]), cols = std::stoi(argv[3]);
    if (pixels.size() != size_t(rows) * cols)
        throw std::runtime_error("the file must exist, and hold ROWS x COLS bytes");

    zmq::context_t context;
    zmq::socket_t frames(context, zmq::socket_type::xpub), results(context, zmq::socket_type::sub);
    frames.set(zmq::sockopt::linger, 0);
    frames.set(zmq::sockopt::rcvtimeo, 60000);
    frames.bind(argc == 6 ? argv[4] : "tcp://127.0.0.1:5555");
    results.set(zmq::sockopt::linger, 0);
    results.set(zmq::sockopt::rcvtimeo, 1000);
    results.set(zmq::sockopt::subscribe, "detections/" + source + "/");
    results.connect(argc == 6 ? argv[5] : "tcp://127.0.0.1:5556");

    // A frame sent before the daemon has subscribed would be lost.
    zmq::message_t subscription;
    if (!frames.recv(subscription)) throw std::runtime_error("no daemon connected");

    // So is a result published before our own subscription is through, and nothing tells us when
    // that is. A camera just goes on to its next frame; this sends the same one again.
    for (uint64_t seq = 0; seq < 30; ++seq) {
        send_frame(frames, seq, pixels, rows, cols);
        if (print_result(results)) return 0;
    }
    throw std::runtime_error("no result came; the daemon's log may say why");
} catch (const std::exception& error) {
    std::cerr << "send_frame: " << error.what() << '\n';
    return 1;
}
