// The commands that look after a store.

#include <algorithm>

#include <fmt/format.h>

#include "runtime/cli/reports.hpp"
#include "runtime/service/upkeep/undelivered.hpp"
#include "runtime/service/upkeep/upkeep.hpp"

namespace perdure {
namespace {

std::string heading_of(const SessionHealth& session) {
  return fmt::format("{}: damaged; its last good turn is {}\n", cell(session.id),
                     session.last_good_turn);
}

std::string heading_of(const ScopeHealth& scope) {
  return fmt::format("The scope {} is damaged; forget it with --all, and add its notes again\n",
                     cell(scope.scope));
}

std::string gc_text(const GcResult& result, bool is_dry_run) {
  std::string text;
  for (const std::string& id : result.expired) {
    text += fmt::format("{} {}\n", is_dry_run ? "Would delete" : "Deleted", id);
  }
  if (result.shrunk) {
    text += fmt::format("The store went from {} to {}.\n", size_text(result.bytes_before),
                        size_text(result.bytes_after));
  } else if (result.bytes_after > 0) {
    text += fmt::format(
        "The store stays at {}{}.\n", size_text(result.bytes_after),
        is_dry_run ? "" : ": another process has it open. Its free space will be reused");
  }
  return text;
}

std::string erasure_text(const Erasure& erasure) {
  std::string text =
      fmt::format("Erased {}. Sessions: {}. Scopes of notes: {}.\n", cell(erasure.user),
                  erasure.sessions.size(), erasure.scopes.size());
  for (const std::string& folder : erasure.kept_folders) {
    text += fmt::format("{} stays, since Perdure did not make it.\n", cell(folder));
  }
  return erasure.notice.empty() ? text : text + erasure.notice + '\n';
}

}  // namespace

int erase_command(const Options& options) {
  const OpenStore storage = open_store(options.store, Intent::change);
  return present(options, erase_user({storage}, {options.user}), erasure_text);
}

int delete_command(const Options& options) {
  const OpenStore storage = open_store(options.store, Intent::change);
  return present(options, delete_session({storage}, {options.session}),
                 [](const Deletion&) { return ""; });
}

int gc_command(const Options& options) {
  const OpenStore storage =
      open_store(options.store, options.dry_run ? Intent::read : Intent::change);
  const GcResult result = collect_garbage({storage}, {options.older_than, options.dry_run});
  return present(options, result,
                 [&](const GcResult&) { return gc_text(result, options.dry_run); });
}

int webhooks_command(const Options& options) {
  const std::string& url = options.text;
  const OpenStore storage = open_store(options.store, url.empty() ? Intent::read : Intent::change);
  if (!url.empty()) {
    return present(options, drop_webhooks({storage}, {url}), [](const DroppedWebhooks& result) {
      return fmt::format("Dropped: {}.\n", result.dropped);
    });
  }
  const Webhooks list = list_webhooks({storage}, {options.limit.value_or(WebhooksRequest().limit)});
  present(options, list, [&](const Webhooks&) {
    return list.data.empty()
               ? "No webhook is waiting.\n"
               : table(list.data, &WebhookView::session, &WebhookView::event, &WebhookView::url,
                       &WebhookView::attempts, &WebhookView::retry_at, &WebhookView::problem);
  });
  if (list.has_more && !options.json) {
    print_line(Stream::err, "There are more: raise --limit", Style::dim);
  }
  return exit_done;
}

int verify_command(const Options& options) {
  const OpenStore storage = open_store(options.store, Intent::read);
  const std::vector<Health> checked = verify_store({storage}, {options.session});
  std::string text;
  int damaged = 0;
  std::size_t scopes = 0;
  for (const Health& health : checked) {
    scopes += std::holds_alternative<ScopeHealth>(health) ? 1 : 0;
    std::visit(
        [&](const auto& found) {
          damaged += found.sound ? 0 : 1;
          text += found.sound ? "" : heading_of(found);
          for (const std::string& damage : found.damage) {
            text += "  " + damage + "\n";
          }
        },
        health);
  }
  text += fmt::format("Sessions checked: {}.{} Damaged: {}.\n", checked.size() - scopes,
                      scopes > 0 ? fmt::format(" Scopes: {}.", scopes) : "", damaged);
  present(options, checked, [&](const auto&) { return text; });
  return damaged == 0 ? exit_done : exit_failed;
}

int backup_command(const Options& options) {
  const OpenStore storage = open_store(options.store, Intent::locate);
  back_up_store({storage}, options.file);
  if (options.json) {
    print_json(Json::Object{{"store", options.file}});
  }
  return exit_done;
}

}  // namespace perdure
