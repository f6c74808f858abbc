#pragma once

// What the players in C++ share. players/__init__.py says what a player does.

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <iostream>
#include <span>

#include "support/json.hpp"
#include "support/os/files.hpp"

namespace perdure::bench {

// Runs `work`, which gives the number of calls that it made, and prints the player's line.
void report_timed(const auto& work) {
  const auto start = std::chrono::steady_clock::now();
  const std::size_t calls = work();
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  std::cout << taken.count() << ' ' << calls << '\n';
}

// `play` gets the folder of the work, its scripts, and the store's folder.
int player_main(std::span<char*> arguments, const auto& play) {
  if (arguments.size() != 3) {
    std::cerr << "usage: " << arguments[0] << " WORK STORE\n";
    return 2;
  }
  try {
    const std::string work = arguments[1];
    play(work, parse_stored_json(read_file(work + "/scripts.json", INT32_MAX)), arguments[2]);
    return 0;
  } catch (const std::exception& error) {
    std::cerr << arguments[0] << ": " << error.what() << '\n';
    return 1;
  }
}

}  // namespace perdure::bench
