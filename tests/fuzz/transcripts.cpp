// An input is a transcript in any format. One that is read becomes a session that passes `verify`.

#include "runtime/transcripts/transcripts.hpp"

#include "../unit/scratch.hpp"
#include "checkpoints/lmdb/store.hpp"
#include "checkpoints/verify.hpp"
#include "runtime/sessions/transcript_import.hpp"
#include "target.hpp"

namespace perdure {

void fuzz(std::string_view input) {
  Transcript transcript;
  if (is_refused(Error::Kind::bad_input, [&] { transcript = parse_transcript(input, "input"); })) {
    return;
  }
  const Scratch scratch;
  const std::unique_ptr<Store> store = open_lmdb_store(scratch.path() / "store", Access::write);
  Journal journal(*store, store->own("session"), {});
  record_transcript(journal, transcript, WorkspaceSet{scratch.path()});
  journal.commit();
  PERDURE_CHECK(verify_session(*store, journal.id()).damage.empty());
}

}  // namespace perdure
