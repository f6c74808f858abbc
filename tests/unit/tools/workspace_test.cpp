#include <fmt/format.h>
#include <sys/stat.h>

#include "support/json.hpp"
#include "support/text.hpp"
#include "tool_bench.hpp"

namespace perdure {
namespace {

namespace fs = std::filesystem;

// In two parts, so that this file is not taken for a key.
std::string private_key() { return std::string("-----BEGIN EC PRIVATE KEY") + "-----\nMHcCAQEE\n"; }

// The output, after "refused: " unless the tool succeeded.
std::string use(ToolBench& bench, const std::string& tool, Json::Object arguments) {
  const ToolResult result = bench.builtin(tool, serialize(std::move(arguments)));
  return (result.ending == ToolResult::Ending::succeeded ? "" : "refused: ") + result.output;
}

std::string read(ToolBench& bench, const std::string& path) {
  return use(bench, "read_file", {{"path", path}});
}

std::string write(ToolBench& bench, const std::string& path, const std::string& content = "new") {
  return use(bench, "write_file", {{"path", path}, {"content", content}});
}

std::string edit(ToolBench& bench, const std::string& old_text, const std::string& new_text) {
  return use(bench, "edit_file", {{"path", "f"}, {"old_text", old_text}, {"new_text", new_text}});
}

std::string search(ToolBench& bench, const std::string& pattern) {
  return use(bench, "search_files", {{"pattern", pattern}});
}

}  // namespace

TEST_CASE("read_file gives the bytes as they are, whole or by lines") {
  ToolBench bench;
  const std::string bytes("a\0\r\n\xFF\nc\nd", 9);
  bench.put("f", bytes);
  CHECK(read(bench, "f") == bytes);
  CHECK(read(bench, bench.workspace / "f") == bytes);
  CHECK(use(bench, "read_file", {{"path", "f"}, {"offset", 3}}) == "c\nd");
  CHECK(use(bench, "read_file", {{"path", "f"}, {"offset", 2}, {"limit", 1}}) ==
        "\xFF\n[lines 3 to 4 were left out]\n");
  CHECK(use(bench, "read_file", {{"path", "f"}, {"offset", Json::Number{"1e400"}}}) ==
        "refused: f ends at line 4");
}

TEST_CASE("write_file makes folders, keeps a file's mode and otherwise honours the umask") {
  ToolBench bench;
  const mode_t before = umask(0027);
  CHECK(write(bench, "a/b/北京.txt") == "Wrote 3 bytes to a/b/北京.txt.");
  umask(before);
  const fs::path file = bench.workspace / "a/b/北京.txt";
  CHECK(fs::status(file).permissions() == fs::perms{0640});

  fs::permissions(file, fs::perms{0755});
  write(bench, file, "newer");
  CHECK(bench.get(file) == "newer");
  CHECK(fs::status(file).permissions() == fs::perms{0755});
}

TEST_CASE("edit_file needs old_text to occur exactly once") {
  ToolBench bench;
  bench.put("f", "aaa\nb\n");
  CHECK_THAT(edit(bench, "c", "x"), says("does not occur"));
  CHECK_THAT(edit(bench, "aa", "x"), says("more than once"));
  CHECK_THAT(edit(bench, "", "x"), says("is empty"));
  CHECK(edit(bench, "b", "x\ny") == "Edited f at line 2.");
  CHECK(bench.get("f") == "aaa\nx\ny\n");
}

TEST_CASE("edit_file keeps a file's line ends, whichever the model sends") {
  ToolBench bench;
  bench.put("f", "unix\na\r\nb\r\nc");
  edit(bench, "a\nb", "A\nB");
  edit(bench, "B\r\nc", "B\nC\nD");
  edit(bench, "D", "D\nE");
  edit(bench, "unix", "u\nx");
  CHECK(bench.get("f") == "u\nx\nA\r\nB\r\nC\r\nD\r\nE");
}

TEST_CASE("no path leads out of the workspace") {
  ToolBench bench;
  bench.put("../outside/f", "old");
  bench.put("../work-too/f", "old");
  fs::create_symlink("../outside", bench.workspace / "folder");
  fs::create_symlink("../outside/f", bench.workspace / "file");
  const std::string path = GENERATE(as<std::string>(), "../outside/f", "../work-too/f", "folder/f",
                                    "folder/new", "file", "missing/../folder/f");
  for (const std::string& spelling : {path, (bench.workspace / path).string()}) {
    CHECK_THAT(read(bench, spelling), says("outside the workspace"));
    CHECK_THAT(write(bench, spelling), says("outside the workspace"));
  }
  CHECK(use(bench, "list_files", {}) == "file\nfolder\n");
  CHECK(search(bench, "old") == "[no matches]\n");
  CHECK(bench.get("../outside/f") == "old");
}

TEST_CASE("a link within the workspace is written through, and one to nowhere is refused") {
  ToolBench bench;
  fs::create_symlink("target", bench.workspace / "link");
  CHECK_THAT(write(bench, "link"), says("leads nowhere"));
  CHECK_THAT(write(bench, "link/f"), says("leads nowhere"));
  bench.put("target", "old");
  write(bench, "link");
  CHECK(bench.get("target") == "new");
}

TEST_CASE("what is not a plain file is refused") {
  ToolBench bench;
  bench.put("folder/f", "");
  REQUIRE(mkfifo((bench.workspace / "fifo").c_str(), 0600) == 0);
  fs::create_symlink("loop", bench.workspace / "loop");
  const std::string path = GENERATE(as<std::string>(), "fifo", "folder", "", "new/", "folder/f/g",
                                    "loop", std::string("f\0g", 3), std::string(5000, 'x'));
  CHECK_THAT(read(bench, path), says("refused: "));
  CHECK_THAT(write(bench, path), says("refused: "));
  CHECK(search(bench, "x") == "[no matches]\n");
}

TEST_CASE("credential files are not read, searched or written, under any name") {
  ToolBench bench;
  const std::string path = GENERATE(as<std::string>(), ".env", "app/.ENV.local", "prod.env",
                                    ".ssh/config", "id_ed25519", "tls.key", ".netrc", "notes.txt");
  const std::string content = (path == "notes.txt" ? private_key() : "") + "password0123456789";
  bench.put(path, content);
  fs::create_symlink(path, bench.workspace / "alias");
  for (const std::string& name : {path, std::string("alias")}) {
    CHECK_THAT(read(bench, name), says("leave it alone"));
    CHECK_THAT(write(bench, name), says("leave it alone"));
  }
  CHECK_THAT(search(bench, "password"), says("[no matches]") && says("left out as credentials"));
  CHECK(bench.get(path) == content);
}

TEST_CASE("code that only mentions credentials is an ordinary file") {
  ToolBench bench;
  const std::string code = "if line == '-----BEGIN PRIVATE KEY-----':";
  write(bench, "environment/keys.py", code);
  CHECK(read(bench, "environment/keys.py") == code);
  CHECK_THAT(write(bench, "key.txt", private_key()), says("refused: "));
}

TEST_CASE("the store is out of reach, and the agent's files and .git are read-only") {
  ToolBench bench;
  for (const char* path : {"store/data", "agent/agent.toml", ".git/HEAD"}) {
    bench.put(path, "old");
    CHECK_THAT(write(bench, path), says("refused: "));
    CHECK(bench.get(path) == "old");
  }
  CHECK_THAT(write(bench, "vendor/.git/hooks/pre-commit"), says("refused: "));
  CHECK_THAT(read(bench, "store/data"), says("session store"));
  CHECK(read(bench, "agent/agent.toml") == "old");
  CHECK(use(bench, "list_files", {}) == "agent/\nagent/agent.toml\n");
}

TEST_CASE("a secret in a file is neither shown nor guessed at") {
  ToolBench bench;
  bench.put("f", "token = hunter2-hunter2\nport = 1\n");
  const std::string seen = read(bench, "f");
  CHECK(seen == "token = [secret TOKEN]\nport = 1\n");
  CHECK(search(bench, "= h") == "[no matches]\n");
  CHECK_THAT(edit(bench, "= h", "= H"), says("does not occur"));
  edit(bench, "port = 1", "port = 2");
  CHECK(bench.get("f") == "token = hunter2-hunter2\nport = 2\n");
}

TEST_CASE("list_files sorts, and selects by folder, glob and depth") {
  ToolBench bench;
  for (const char* path : {"z.py", "src/b.py", "src/a.txt", "src/deep/c.py"}) {
    bench.put(path, "");
  }
  CHECK(use(bench, "list_files", {{"depth", 1}}) == "src/\nz.py\n");
  CHECK(use(bench, "list_files", {{"path", "src/deep/"}}) == "src/deep/c.py\n");
  CHECK(use(bench, "list_files", {{"glob", "**/*.py"}}) == "src/b.py\nsrc/deep/c.py\nz.py\n");
  CHECK(use(bench, "list_files", {{"glob", "src/**/*.py"}}) == "src/b.py\nsrc/deep/c.py\n");
  CHECK(use(bench, "list_files", {{"path", "lib"}}) == "refused: lib does not exist");
}

TEST_CASE("search_files gives path, line number and line, and passes over binary files") {
  ToolBench bench;
  bench.put("b.txt", "one\r\nÉté\r\n");
  bench.put("a/latin1.txt", "\xE9 été");
  bench.put("binary", std::string("\0", 1) + "été");
  CHECK(search(bench, "(?i)été$") == "a/latin1.txt:1:\uFFFD été\nb.txt:2:Été\n");
  CHECK(use(bench, "search_files", {{"pattern", "^o"}, {"path", "b.txt"}}) == "b.txt:1:one\n");
  CHECK_THAT(search(bench, "("), says("not a regular expression"));
}

TEST_CASE("long results are cut, keep the shallow entries, and say what was left out") {
  ToolBench bench;
  for (int i = 0; i < 1005; ++i) {
    bench.put(fmt::format("many/{:04}", i), std::string(400, 'x'));
  }
  bench.put("top", "");
  CHECK_THAT(use(bench, "list_files", {}), says("\ntop\n[7 more were left out"));

  const std::string found = search(bench, "x");
  CHECK(lines(found).size() == 201);
  CHECK(lines(found).front() == "many/0000:1:" + std::string(300, 'x') + "…");
  CHECK_THAT(found, says("[matches from many/0200:1 on were left out"));
}

TEST_CASE("a pattern that backtracks without end is given up") {
  ToolBench bench;
  bench.put("f", std::string(100, 'a') + "!");
  CHECK_THAT(search(bench, "^(a+)+$"), says("too much work and stopped at f:1"));
}

TEST_CASE("a missing workspace is named") {
  ToolBench bench;
  fs::remove(bench.workspace);
  CHECK(write(bench, "f") == "refused: the workspace " + bench.site.workspace + " does not exist");
}

}  // namespace perdure
