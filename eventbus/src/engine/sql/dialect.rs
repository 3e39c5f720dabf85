//! Turns the text of a `.sql` file into a statement for one database.
//!
//! | In the file | On PostgreSQL | On SQLite |
//! | --- | --- | --- |
//! | `eventbus.` | the quoted schema | the prefix `eventbus_` |
//! | `statement_timestamp()` | | the clock, in microseconds |
//! | `pg_postmaster_start_time()` | | `0` |
//! | `eventbus.incarnation()` | | `''` |
//! | `current_setting(…)` | | `null` |
//! | `strpos` | | `instr` |
//! | `lane + 0 =` | picks the index of strands | `lane =` |
//! | `lane - 0` | keeps off the primary key, which would read a lane's whole queue | the same |
//! | a line that starts with `for ` | locks rows | nothing: one writer needs no row locks |
//! | `{given}` | the query's own rows, as a table | the same |
//! | `order by ordinal` | nothing if one row is given, which spares the plan a step | the same |
//! | `{event}` | the columns of an envelope and its payload | the same |
//! | `{heading}` | those, with an empty payload | the same |

use foldhash::HashMap;
use parking_lot::RwLock;
use sqlx::{AssertSqlSafe, SqlSafeStr, SqlStr};

use super::codec::EVENT_COLUMNS;
use super::statement::Query;

pub(crate) struct Dialect {
    one_writer: bool,
    /// Applied in order, so that no later one looks into what a user supplied.
    replacements: Vec<(&'static str, String)>,
    /// Off behind a pooler that cannot follow prepared statements.
    pub prepares: bool,
    /// While it is stopped, SQLite's statements carry its time instead of reading their own.
    #[cfg(feature = "sqlite")]
    pub clock: crate::engine::clock::Clock,
    /// By the template's address, and whether it is given many rows.
    rendered: RwLock<HashMap<(usize, bool), SqlStr>>,
}

impl Dialect {
    #[cfg(feature = "sqlite")]
    pub fn sqlite() -> Self {
        let replacements = [
            (
                "statement_timestamp()",
                "(cast(round(unixepoch('subsec') * 1000) as integer) * 1000)",
            ),
            ("pg_postmaster_start_time()", "0"),
            ("eventbus.incarnation()", "''"),
            ("current_setting('eventbus_outbox.lent', true)", "null"),
            ("strpos(", "instr("),
            ("lane + 0 =", "lane ="),
            ("eventbus.", "eventbus_"),
        ];
        let replacements = replacements.map(|(from, to)| (from, to.to_owned())).into();
        Self {
            one_writer: true,
            replacements,
            prepares: true,
            clock: Default::default(),
            rendered: RwLock::default(),
        }
    }

    #[cfg(feature = "postgres")]
    pub fn postgres(quoted_schema: &str, channel: &str, prepares: bool) -> Self {
        let replacements = vec![
            ("{channel}", format!("'{channel}'")),
            ("eventbus.", format!("{quoted_schema}.")),
            ("{schema}", quoted_schema.to_owned()),
        ];
        Self {
            one_writer: false,
            replacements,
            prepares,
            #[cfg(feature = "sqlite")]
            clock: Default::default(),
            rendered: RwLock::default(),
        }
    }

    pub fn has_one_writer(&self) -> bool {
        self.one_writer
    }

    pub fn script(&self, template: &str) -> String {
        let locks_rows = |line: &&str| self.one_writer && line.starts_with("for ");
        let text: String = template.split_inclusive('\n').filter(|it| !locks_rows(it)).collect();
        let event = EVENT_COLUMNS.join(", ");
        let text = text.replace("{heading}", &event.replace("payload", "''"));
        let text = text.replace("{event}", &event);
        self.replacements.iter().fold(text, |text, (from, to)| text.replace(from, to))
    }

    pub(super) fn statement(&self, query: &Query<'_>) -> SqlStr {
        #[cfg(feature = "sqlite")]
        if let Some(now) = self.clock.stopped_at()
            && let Some(template) = crate::engine::sqlite::values::at_time(query.template, now)
        {
            let text = self.render(&template, query);
            return AssertSqlSafe(text).into_sql_str();
        }
        let key = (query.template.as_ptr().addr(), query.is_given_many());
        if let Some(statement) = self.rendered.read().get(&key) {
            return statement.clone();
        }
        let text = self.render(query.template, query);
        let statement = AssertSqlSafe(std::sync::Arc::<str>::from(text)).into_sql_str();
        self.rendered.write().insert(key, statement.clone());
        statement
    }

    fn render(&self, template: &str, query: &Query<'_>) -> String {
        let order = if query.is_given_many() { "order by ordinal" } else { "" };
        let template = template.replace("order by ordinal", order);
        self.script(&template.replace("{given}", &self.given(query)))
    }

    fn given(&self, query: &Query<'_>) -> String {
        let first = query.values.len() + 1;
        let list = |item: &dyn Fn(usize, &str) -> String| {
            let items = query.columns.iter().enumerate().map(|(at, name)| item(at, name));
            items.collect::<Vec<_>>().join(", ")
        };
        if !query.is_given_many() {
            let values = list(&|at, name| format!("${} as {name}", first + at));
            format!("(select {values}, 1 as ordinal) as given")
        } else if self.one_writer {
            let values = list(&|at, name| format!("item.value ->> {at} as {name}"));
            format!(
                "(select {values}, item.key + 1 as ordinal from json_each(${first}) as item) as given"
            )
        } else {
            let arrays = list(&|at, _| format!("${}", first + at));
            format!(
                "unnest({arrays}) with ordinality as given({}, ordinal)",
                query.columns.join(", ")
            )
        }
    }
}
