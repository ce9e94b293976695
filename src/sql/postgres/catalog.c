/* The views of pg_catalog, and PostgreSQL's functions, in DuckDB's SQL. They may use one another.
 *
 * The views stand on catalog/listing.h. Those for things that a lake cannot have are empty. A
 * function puts no argument inside a subquery, where a column's name could mean another. */
#include <strings.h>

#include "base/mem.h"
#include "sql/postgres/postgres.h"

struct definition {
    const char *name;
    const char *text;
};

#define CATALOG_OID "11"
#define OWNER_OID "10"
#define CLASS_OID "1259"

#define NONE(columns) "SELECT " columns " WHERE false"
#define OF_USER "database_name IN ('" LAKE_DATABASE "', 'temp') AND NOT internal"
#define NO_LIST "NULL::VARCHAR[]"

/* clang-format off */
static const struct definition views[] = {
    {"varve_types",
     "FROM (VALUES (16, 1000, 'bool', 'boolean', 1, 'B'), (17, 1001, 'bytea', 'bytea', -1, 'U'), "
     "(19, 1003, 'name', 'name', 64, 'S'), (20, 1016, 'int8', 'bigint', 8, 'N'), "
     "(21, 1005, 'int2', 'smallint', 2, 'N'), (23, 1007, 'int4', 'integer', 4, 'N'), "
     "(25, 1009, 'text', 'text', -1, 'S'), (26, 1028, 'oid', 'oid', 4, 'N'), "
     "(114, 199, 'json', 'json', -1, 'U'), (700, 1021, 'float4', 'real', 4, 'N'), "
     "(701, 1022, 'float8', 'double precision', 8, 'N'), "
     "(1043, 1015, 'varchar', 'character varying', -1, 'S'), (1082, 1182, 'date', 'date', 4, 'D'), "
     "(1083, 1183, 'time', 'time without time zone', 8, 'D'), "
     "(1114, 1115, 'timestamp', 'timestamp without time zone', 8, 'D'), "
     "(1184, 1185, 'timestamptz', 'timestamp with time zone', 8, 'D'), "
     "(1186, 1187, 'interval', 'interval', 16, 'T'), (1700, 1231, 'numeric', 'numeric', -1, 'N'), "
     "(2950, 2951, 'uuid', 'uuid', 16, 'U')) t(oid, array_oid, name, title, length, category)"},
    {"pg_type",
     "SELECT if(is_array, array_oid, t.oid)::BIGINT AS oid, if(is_array, '_', '') || name AS typname, "
     CATALOG_OID "::BIGINT AS typnamespace, " OWNER_OID "::BIGINT AS typowner, "
     "if(is_array, -1, length)::SMALLINT AS typlen, 'b' AS typtype, "
     "if(is_array, 'A', category) AS typcategory, true AS typisdefined, ',' AS typdelim, "
     "0::BIGINT AS typrelid, if(is_array, t.oid, 0)::BIGINT AS typelem, "
     "if(is_array, 0, array_oid)::BIGINT AS typarray, "
     "if(is_array, 'array_in', name || 'in') AS typinput, 'p' AS typstorage, false AS typnotnull, "
     "0::BIGINT AS typbasetype, -1 AS typtypmod, 0 AS typndims, 0::BIGINT AS typcollation, "
     "NULL::VARCHAR AS typdefault FROM varve_types t, (VALUES (false), (true)) a(is_array)"},
    {"pg_namespace",
     "SELECT oid, schema_name AS nspname, " OWNER_OID "::BIGINT AS nspowner, " NO_LIST " AS nspacl "
     "FROM (SELECT oid, schema_name FROM duckdb_schemas() WHERE database_name = '" LAKE_DATABASE "' "
     "UNION ALL VALUES (" CATALOG_OID ", 'pg_catalog'), (12, 'information_schema'), (13, 'pg_temp_1'))"},
    {"varve_relations",
     "SELECT * REPLACE (if(temporary, 13, schema_oid) AS schema_oid, "
     "if(temporary, 'pg_temp_1', schema_name) AS schema_name) FROM ("
     "SELECT table_oid AS oid, table_name AS name, 'r' AS kind, schema_oid, schema_name, temporary, "
     "comment, sql, column_count, estimated_size FROM duckdb_tables() WHERE " OF_USER " UNION ALL "
     "SELECT view_oid, view_name, 'v', schema_oid, schema_name, temporary, comment, sql, "
     "column_count, -1 FROM duckdb_views() WHERE " OF_USER ") WHERE name NOT LIKE '#%'"},
    {"pg_class",
     "SELECT oid, name AS relname, schema_oid AS relnamespace, 0::BIGINT AS reltype, "
     "0::BIGINT AS reloftype, " OWNER_OID "::BIGINT AS relowner, 0::BIGINT AS relam, "
     "0::BIGINT AS reltablespace, 0 AS relpages, estimated_size::REAL AS reltuples, "
     "0::BIGINT AS reltoastrelid, false AS relhasindex, false AS relisshared, "
     "if(temporary, 't', 'p') AS relpersistence, kind AS relkind, column_count::SMALLINT AS relnatts, "
     "0::SMALLINT AS relchecks, false AS relhasrules, false AS relhastriggers, "
     "false AS relhassubclass, false AS relrowsecurity, false AS relforcerowsecurity, "
     "true AS relispopulated, 'd' AS relreplident, false AS relispartition, " NO_LIST " AS relacl, "
     NO_LIST " AS reloptions, NULL::VARCHAR AS relpartbound FROM varve_relations"},
    {"pg_attribute",
     "SELECT table_oid AS attrelid, column_name AS attname, varve_type_oid(data_type) AS atttypid, "
     "-1 AS attstattarget, -1::SMALLINT AS attlen, column_index::SMALLINT AS attnum, "
     "(data_type LIKE '%]')::INTEGER AS attndims, "
     "if(data_type LIKE 'DECIMAL%)', numeric_precision * 65536 + numeric_scale + 4, -1) AS atttypmod, "
     "'p' AS attstorage, '' AS attcompression, NOT is_nullable AS attnotnull, "
     "column_default IS NOT NULL AS atthasdef, '' AS attidentity, '' AS attgenerated, "
     "false AS attisdropped, true AS attislocal, 0 AS attinhcount, 0::BIGINT AS attcollation, "
     NO_LIST " AS attacl, " NO_LIST " AS attoptions, " NO_LIST " AS attfdwoptions "
     "FROM duckdb_columns() WHERE " OF_USER},
    {"pg_attrdef",
     "SELECT table_oid * 65536 + column_index AS oid, table_oid AS adrelid, "
     "column_index::SMALLINT AS adnum, column_default AS adbin FROM duckdb_columns() "
     "WHERE column_default IS NOT NULL AND " OF_USER},
    {"pg_description",
     "SELECT oid AS objoid, " CLASS_OID "::BIGINT AS classoid, part AS objsubid, comment AS description "
     "FROM (SELECT oid, 0 AS part, comment FROM varve_relations UNION ALL "
     "SELECT table_oid, column_index, comment FROM duckdb_columns() WHERE " OF_USER ") "
     "WHERE comment IS NOT NULL"},
    {"pg_tables",
     "SELECT schema_name AS schemaname, name AS tablename, current_user AS tableowner, "
     "NULL::VARCHAR AS tablespace, false AS hasindexes, false AS hasrules, false AS hastriggers, "
     "false AS rowsecurity FROM varve_relations WHERE kind = 'r'"},
    {"pg_views",
     "SELECT schema_name AS schemaname, name AS viewname, current_user AS viewowner, "
     "pg_get_viewdef(oid) AS definition FROM varve_relations WHERE kind = 'v'"},
    {"pg_database",
     "SELECT 1::BIGINT AS oid, '" LAKE_DATABASE "' AS datname, " OWNER_OID "::BIGINT AS datdba, "
     "6 AS encoding, 'C' AS datcollate, 'C' AS datctype, false AS datistemplate, "
     "true AS datallowconn, -1 AS datconnlimit, 0::BIGINT AS dattablespace, " NO_LIST " AS datacl"},
    {"pg_roles",
     "SELECT " OWNER_OID "::BIGINT AS oid, current_user AS rolname, false AS rolsuper, "
     "true AS rolinherit, false AS rolcreaterole, false AS rolcreatedb, true AS rolcanlogin, "
     "false AS rolreplication, -1 AS rolconnlimit, NULL::TIMESTAMPTZ AS rolvaliduntil, "
     "false AS rolbypassrls"},
    {"pg_user", "SELECT rolname AS usename, oid AS usesysid, rolsuper AS usesuper FROM pg_roles"},
    {"pg_am", NONE("0 AS oid, '' AS amname, '' AS amtype")},
    {"pg_auth_members", NONE("0 AS roleid, 0 AS member")},
    {"pg_collation", NONE("0 AS oid, '' AS collname, 0 AS collnamespace")},
    {"pg_constraint",
     NONE("0 AS oid, '' AS conname, 0 AS connamespace, '' AS contype, false AS condeferrable, "
          "false AS condeferred, true AS convalidated, 0 AS conrelid, 0 AS contypid, 0 AS conindid, "
          "0 AS conparentid, 0 AS confrelid, '' AS confupdtype, '' AS confdeltype, [0] AS conkey, "
          "[0] AS confkey")},
    {"pg_enum", NONE("0 AS oid, 0 AS enumtypid, 0 AS enumsortorder, '' AS enumlabel")},
    {"pg_extension", NONE("0 AS oid, '' AS extname, 0 AS extnamespace, '' AS extversion")},
    {"pg_index",
     NONE("0 AS indexrelid, 0 AS indrelid, 0 AS indnatts, 0 AS indnkeyatts, false AS indisunique, "
          "false AS indisprimary, false AS indisclustered, true AS indisvalid, "
          "false AS indisreplident, [0] AS indkey, [0] AS indclass, [0] AS indoption, "
          "'' AS indexprs, '' AS indpred")},
    {"pg_inherits", NONE("0 AS inhrelid, 0 AS inhparent, 0 AS inhseqno, false AS inhdetachpending")},
    {"pg_matviews", NONE("'' AS schemaname, '' AS matviewname, '' AS definition")},
    {"pg_policy",
     NONE("0 AS oid, '' AS polname, 0 AS polrelid, '' AS polcmd, false AS polpermissive, "
          "[0] AS polroles, '' AS polqual, '' AS polwithcheck")},
    {"pg_proc",
     NONE("0 AS oid, '' AS proname, 0 AS pronamespace, '' AS prokind, 0 AS prorettype, "
          "[0] AS proargtypes")},
    {"pg_publication", NONE("0 AS oid, '' AS pubname, false AS puballtables")},
    {"pg_publication_rel", NONE("0 AS oid, 0 AS prpubid, 0 AS prrelid")},
    {"pg_rewrite", NONE("0 AS oid, '' AS rulename, 0 AS ev_class, '' AS ev_enabled")},
    {"pg_statistic_ext",
     NONE("0 AS oid, 0 AS stxrelid, '' AS stxname, 0 AS stxnamespace, 0 AS stxstattarget, "
          "[''] AS stxkind")},
    {"pg_tablespace", NONE("0 AS oid, '' AS spcname")},
    {"pg_trigger", NONE("0 AS oid, 0 AS tgrelid, '' AS tgname, '' AS tgenabled, false AS tgisinternal")},
};

static const char information_columns[] =
    "SELECT * REPLACE (if(data_type LIKE '%]', 'ARRAY', format_type(varve_type_oid(data_type), NULL)) "
    "AS data_type, (SELECT map(list(oid), list(typname)) FROM pg_type)[varve_type_oid(data_type)] "
    "AS udt_name) FROM system.information_schema.columns";

#define LOOK_UP(key, value, rows) "(SELECT map(list(" key "), list(" value ")) FROM " rows ")"
#define IS_VISIBLE "(temporary OR list_contains(current_schemas(false), schema_name))"
#define TITLES                                                                                      \
    "(SELECT oid, title, name FROM varve_types UNION ALL "                                          \
    "SELECT array_oid, title || '[]', '_' || name FROM varve_types)"

static const struct definition functions[] = {
    {"varve_item_oid",
     "CASE regexp_extract($1, '^[A-Z_ ]*') WHEN 'BOOLEAN' THEN 16 WHEN 'BLOB' THEN 17 "
     "WHEN 'BIGINT' THEN 20 WHEN 'UINTEGER' THEN 20 WHEN 'TINYINT' THEN 21 WHEN 'UTINYINT' THEN 21 "
     "WHEN 'SMALLINT' THEN 21 WHEN 'USMALLINT' THEN 23 WHEN 'INTEGER' THEN 23 WHEN 'FLOAT' THEN 700 "
     "WHEN 'DOUBLE' THEN 701 WHEN 'DATE' THEN 1082 WHEN 'TIME' THEN 1083 WHEN 'TIMESTAMP' THEN 1114 "
     "WHEN 'TIMESTAMP_NS' THEN 1114 WHEN 'TIMESTAMP WITH TIME ZONE' THEN 1184 "
     "WHEN 'TIMESTAMPTZ_NS' THEN 1184 WHEN 'INTERVAL' THEN 1186 WHEN 'DECIMAL' THEN 1700 "
     "WHEN 'HUGEINT' THEN 1700 WHEN 'UBIGINT' THEN 1700 WHEN 'UUID' THEN 2950 WHEN 'JSON' THEN 114 "
     "WHEN 'STRUCT' THEN 114 WHEN 'MAP' THEN 114 ELSE 25 END"},
    {"varve_type_oid",
     "CASE WHEN $1 NOT LIKE '%]' THEN varve_item_oid($1) "
     "WHEN $1 LIKE '%][%' OR varve_item_oid($1) = 114 THEN 114 "
     "ELSE " LOOK_UP("oid", "array_oid", "varve_types") "[varve_item_oid($1)] END::BIGINT"},
    {"format_type",
     LOOK_UP("oid", "title", TITLES) "[$1::INTEGER] || CASE WHEN $1 = 1700 AND $2::INTEGER >= 4 THEN "
     "'(' || ($2::INTEGER - 4) // 65536 || ',' || ($2::INTEGER - 4) % 65536 || ')' ELSE '' END"},
    {"to_regtype",
     "coalesce(" LOOK_UP("name", "oid", TITLES) "[$1], " LOOK_UP("title", "oid", TITLES) "[$1])::BIGINT"},
    {"to_regnamespace", LOOK_UP("nspname", "oid", "pg_namespace") "[parse_ident($1)[1]]"},
    {"to_regclass",
     "CASE WHEN parse_ident($1)[-1] = 'pg_class' THEN " CLASS_OID " "
     "WHEN parse_ident($1)[-1] = 'pg_namespace' THEN 2615 WHEN parse_ident($1)[-1] = 'pg_type' THEN 1247 "
     "ELSE " LOOK_UP("path", "oid", "(SELECT [schema_name, name] AS path, oid FROM varve_relations "
                     "UNION ALL SELECT [name], min(oid) FROM varve_relations WHERE " IS_VISIBLE
                     " GROUP BY name)") "[parse_ident($1)] END"},
    {"varve_regtype", "format_type($1, NULL)"},
    {"varve_regnamespace", LOOK_UP("oid", "quote_ident(nspname)", "pg_namespace") "[$1::BIGINT]"},
    {"varve_regclass",
     LOOK_UP("oid", "if(" IS_VISIBLE ", '', quote_ident(schema_name) || '.') || quote_ident(name)",
             "varve_relations") "[$1::BIGINT]"},
    {"pg_table_is_visible", "$1::BIGINT IN (SELECT oid FROM varve_relations WHERE " IS_VISIBLE ")"},
    {"obj_description", LOOK_UP("oid", "comment", "varve_relations") "[$1::BIGINT]"},
    {"col_description",
     LOOK_UP("[objoid, objsubid]", "description", "pg_description") "[[$1::BIGINT, $2::BIGINT]]"},
    {"shobj_description", "NULL::VARCHAR"},
    {"pg_get_viewdef",
     LOOK_UP("oid", "regexp_replace(sql, '(?s)^.*? AS\\s+', '')", "varve_relations WHERE kind = 'v'")
     "[$1::BIGINT]"},
    {"pg_get_expr", "$1::VARCHAR"},
    {"pg_get_userbyid", "current_user"},
    {"pg_get_constraintdef", "NULL::VARCHAR"},
    {"pg_get_function_arguments", "NULL::VARCHAR"},
    {"pg_get_function_result", "NULL::VARCHAR"},
    {"pg_get_indexdef", "NULL::VARCHAR"},
    {"pg_get_ruledef", "NULL::VARCHAR"},
    {"pg_get_statisticsobjdef_columns", "NULL::VARCHAR"},
    {"pg_get_keywords", "(SELECT list({word: keyword_name}) FROM duckdb_keywords())"},
    {"pg_relation_is_publishable", "false"},
    {"pg_table_size", "NULL::BIGINT"},
    {"pg_is_in_recovery", "false"},
    {"pg_encoding_to_char", "CASE $1 WHEN 6 THEN 'UTF8' END"},
    {"_pg_expandarray", "unnest(list_transform($1, lambda x, n: {x: x, n: n}))"},
    {"version", "'PostgreSQL ' || current_setting('server_version') || ' (Varve " VARVE_VERSION ")'"},
    {"current_schemas",
     "list_concat(if($1::BOOLEAN, ['pg_catalog'], []), "
     "string_split(replace(current_setting('search_path'), '\"', ''), ', '))"},
    {"quote_ident",
     "CASE WHEN regexp_full_match($1, '[a-z_][a-z0-9_]*') AND $1 NOT IN (SELECT keyword_name "
     "FROM duckdb_keywords() WHERE keyword_category IN ('reserved', 'type_function')) THEN $1 "
     "ELSE '\"' || replace($1, '\"', '\"\"') || '\"' END"},
    {"quote_literal", "'''' || replace($1::VARCHAR, '''', '''''') || ''''"},
    {"parse_ident",
     "list_transform(regexp_extract_all($1, '\"(?:[^\"]|\"\")*\"|[^.\\s\"]+'), lambda part: "
     "if(part LIKE '\"%', replace(part[2:-2], '\"\"', '\"'), lower(part)))"},
    {"array_lower", "CASE WHEN len($1) > 0 AND $2 = 1 THEN 1 END"},
    {"array_upper", "CASE WHEN len($1) > 0 AND $2 = 1 THEN len($1)::INTEGER END"},
    {"btrim", "trim($1, coalesce($2, ' '))"},
    {"clock_timestamp", "now()"},
    {"statement_timestamp", "now()"},
};
/* clang-format on */

static const char *find(const struct definition *all, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++) {
        if (strcasecmp(all[i].name, name) == 0)
            return all[i].text;
    }
    return NULL;
}

const char *postgres_find_view(const char *schema, const char *name)
{
    if (strcasecmp(schema, "information_schema") == 0)
        return strcasecmp(name, "columns") == 0 ? information_columns : NULL;
    return *schema && strcasecmp(schema, "pg_catalog") != 0 ? NULL
                                                            : find(views, COUNT_OF(views), name);
}

const char *postgres_find_function(const char *name)
{
    return find(functions, COUNT_OF(functions), name);
}
