# The journal, and the stores that it writes to.

perdure_layer(checkpoints USES state LINKS Boost::headers PkgConfig::zstd)
perdure_layer(checkpoints/notes USES checkpoints LINKS Boost::headers)
perdure_layer(checkpoints/keyed USES checkpoints/notes LINKS Boost::headers)
perdure_layer(checkpoints/lmdb USES checkpoints/keyed support/os LINKS perdure_lmdb)
if(PERDURE_POSTGRES)
  file(GLOB sources CONFIGURE_DEPENDS checkpoints/postgres/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/absent.cpp$")
  perdure_layer(checkpoints/postgres USES checkpoints/notes support/os SOURCES ${sources}
    LINKS PkgConfig::libpq)
  perdure_embed(perdure_checkpoints_postgres checkpoints/postgres/sql
    checkpoints/postgres/sql.hpp find_sql)
else()
  perdure_layer(checkpoints/postgres USES checkpoints SOURCES checkpoints/postgres/absent.cpp)
endif()
perdure_layer(checkpoints/git USES support/os)
perdure_layer(checkpoints/workspace USES checkpoints checkpoints/git)
perdure_layer(checkpoints/bundle USES checkpoints/workspace LINKS LibArchive::LibArchive)
