#include "runtime/context/words/tool_synonyms.hpp"

#include <map>
#include <sstream>

#include "support/text.hpp"

namespace perdure {
namespace {

// A line is a group. A word with several meanings is in several.
constexpr const char* synonym_groups = R"(
create add new make insert open generate register define build
delete remove drop erase clear forget destroy discard purge evict wipe trash
get read fetch retrieve show view list see inspect describe check load display obtain
search find query lookup look discover scan locate recall
update edit modify change patch set adjust alter revise correct fix
send post publish notify
run execute evaluate invoke
write save store put record remember
add append push attach
move transfer relocate
copy duplicate clone fork
replace substitute
sort order rank
start begin launch
stop cancel end close terminate kill
reply answer respond
download export
upload import
link associate connect relation relationship
compare diff difference
undo revert reset restore rollback
subscribe listen watch follow
navigate go visit browse
click press tap
select choose pick
merge combine join
count number length size
batch bulk multiple several many
folder directory
repository repo
database db
information info detail metadata overview summary
image picture photo screenshot logo
issue ticket bug story task problem incident
pr pull
user member person people colleague account
contact customer client lead
object record entity item entry
field property attribute column
comment discussion remark note
label tag
version release revision
history log changelog recent past
status state
permission access restriction private role
message chat conversation
mail email
event meeting appointment
page document article doc
sheet worksheet tab
workbook spreadsheet xlsx
chart graph plot diagram
url link
location place
coordinate latitude longitude gps
child subpage subtask nested
expire ttl expiry timeout
workflow automation pipeline
configuration config setting preference
payment charge
invoice bill
statistics stats metric analytics
error failure exception
network http xhr
window viewport screen
web website site browser
approve accept confirm
reject decline dismiss deny
enable activate
disable deactivate pause suspend
validate verify
convert transform
type kind category
type enter input fill
name title
date time timestamp
schedule calendar
schema structure
team group
company organization org
owner assignee
price cost
server host instance machine
file attachment
)";

std::map<std::string, std::vector<std::string>> synonyms_by_stem() {
  std::map<std::string, std::vector<std::string>> by_stem = {{"", {}}};
  for (const std::string_view group : lines(synonym_groups)) {
    std::istringstream words{std::string(group)};
    std::vector<std::string> stems;
    for (std::string word; words >> word;) {
      stems.push_back(stem_of(word));
    }
    for (const std::string& stem : stems) {
      by_stem[stem].insert(by_stem[stem].end(), stems.begin(), stems.end());
    }
  }
  return by_stem;
}

}  // namespace

const std::vector<std::string>& synonyms_of(const std::string& term) {
  static const auto by_stem = synonyms_by_stem();
  return by_stem.at(by_stem.contains(term) ? term : "");
}

}  // namespace perdure
