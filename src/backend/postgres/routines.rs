//! The frequent statements as functions in the database, which keeps their plans.
//!
//! Planning is half of a statement's cost. A prepared statement would save that too, but it belongs
//! to one connection, which a pooler may swap. The functions are no part of the format: where they
//! are missing, their statements are sent as text.
//!
//! They are made with the tables, or else at the first write by the tables' owner.

use std::collections::HashMap;
use std::sync::LazyLock;

use itertools::Itertools;

use super::sql;

/// A kept plan must suit a table of any size.
const SETTINGS: &str = "SET plan_cache_mode = force_generic_plan SET enable_hashjoin = off \
    SET enable_mergejoin = off SET enable_material = off";

struct Routine {
    name: String,
    definition: String,
    call: String,
}

/// By the text of its statement.
static ROUTINES: LazyLock<HashMap<&str, Routine>> = LazyLock::new(|| {
    let scans = sql::SCAN_WITHIN.into_iter().chain(sql::SCAN_ACROSS).map(|text| {
        (
            text,
            "bytea, bytea, bytea, bytea, bytea, bigint, bigint",
            "found_key bytea, found_value bytea",
        )
    });
    let others = [
        (sql::GET, "bytea[]", "found_value bytea"),
        (sql::COMMIT, "bytea[], bytea[], bytea[]", "syncs boolean"),
        (sql::COMMIT_CREATING, "bytea[], bytea[], bytea[], bytea, bytea", "syncs boolean"),
        (sql::COMMIT_REPLACING, "bytea[], bytea[], bytea[], bytea, bytea, bytea", "syncs boolean"),
    ];
    scans
        .chain(others)
        .map(|(text, types, columns)| (text, Routine::new(text, types, columns)))
        .collect()
});

impl Routine {
    /// Its name is a checksum of its definition, so builds with other statements can run side by side.
    fn new(statement: &str, types: &str, columns: &str) -> Self {
        let rest = format!(
            "({types}) RETURNS TABLE ({columns}) LANGUAGE plpgsql {SETTINGS} \
             AS $body$ BEGIN RETURN QUERY {statement}; END $body$"
        );
        let name = format!("longlog_{:08x}", crc32fast::hash(rest.as_bytes()));
        let arguments =
            (1..=types.split(',').count()).map(|number| format!("${number}")).join(", ");
        Self {
            definition: format!("CREATE OR REPLACE FUNCTION {name}{rest}"),
            call: format!("SELECT * FROM {name}({arguments})"),
            name,
        }
    }
}

pub(super) fn definitions() -> impl Iterator<Item = &'static str> {
    ROUTINES.values().map(|routine| &*routine.definition).sorted()
}

/// A query for whether all are there, may be called, and belong to the tables' owner. Another role's
/// namesake would run with this one's rights.
pub(super) fn presence() -> String {
    let names = ROUTINES.values().map(|routine| format!("'{}'", routine.name)).join(", ");
    format!(
        "SELECT count(*) = {} AND coalesce(bool_and(proowner = relowner), false) FROM pg_proc, pg_class
        WHERE pg_class.oid = 'longlog_records'::regclass AND proname IN ({names})
            AND pg_function_is_visible(pg_proc.oid) AND has_function_privilege(pg_proc.oid, 'EXECUTE')",
        ROUTINES.len()
    )
}

/// The call that does what a statement does, or else the statement.
pub(super) fn call_for(statement: &str) -> &str {
    ROUTINES.get(statement).map_or(statement, |routine| &routine.call)
}
