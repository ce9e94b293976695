/* Varve keeps time series as Apache Iceberg tables, on a disk or in a bucket, with no server.
 *
 * Errors. A function that can fail returns a varve_status and takes a varve_error last, which may
 * be NULL. Outputs are empty after a failure. The library never prints or exits.
 *
 * Ownership. Arguments are borrowed for the call unless their comment says "moved". What comes
 * back through an out parameter is the caller's; what a getter returns lasts as long as its handle.
 * Text is UTF-8. Handles may be closed in any order: each keeps alive what it needs.
 *
 * Options. Set `struct_size` to the size of the struct and leave the rest zero for the defaults.
 * NULL options mean all defaults. An option that the library is too old to know is refused as
 * VARVE_UNSUPPORTED. Results need their `struct_size` too, and are filled as far as both sides
 * know.
 *
 * Versions. A program built against one release runs with every later one. Structs that have
 * `struct_size` grow at the end. The others are used in arrays or inside structs, and never change
 * size: always initialise them whole, as `= {...}` does, for a later release may give `reserved` a
 * meaning. Enums may gain values, and JSON objects members. The words of a message may change.
 *
 * Threads. Lakes, tables and views may be shared between threads. No handle survives fork; open
 * the lake again in the child.
 *
 * Disks. Commits rest on link(2) and fsync(2). A network file system must honour both. */
#ifndef VARVE_H
#define VARVE_H

#include "varve/adapt.h"
#include "varve/adopt.h"
#include "varve/aggregate.h"
#include "varve/backup.h"
#include "varve/catalog.h"
#include "varve/change.h"
#include "varve/commit.h"
#include "varve/common.h"
#include "varve/contract.h"
#include "varve/decode.h"
#include "varve/delta.h"
#include "varve/engine.h"
#include "varve/erase.h"
#include "varve/feed.h"
#include "varve/history.h"
#include "varve/import.h"
#include "varve/lake.h"
#include "varve/maintain.h"
#include "varve/merge.h"
#include "varve/rest.h"
#include "varve/rollup.h"
#include "varve/rows.h"
#include "varve/scan.h"
#include "varve/staged.h"
#include "varve/table.h"
#include "varve/text.h"
#include "varve/transaction.h"
#include "varve/window.h"
#include "varve/writer.h"

#endif
