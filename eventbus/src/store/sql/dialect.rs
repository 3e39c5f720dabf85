//! Turns the template in a `.sql` file into a statement for one database.
//!
//! A template is plain SQL with placeholders in braces. A database that needs another statement
//! altogether lists its own among its [`Dialect::overrides`].
//!
//! | Placeholder | Stands for |
//! | --- | --- |
//! | `{eventbus.log}` | The store's table, view or function of that name |
//! | `{event}` | The columns of an envelope and its payload |
//! | `{event_without_payload}` | The same, with an empty payload |
//! | `{replace_event}` | What gives those columns the values of `excluded` |
//! | `{tenant}` | A row's tenant as flow control knows it, spelt as its index is |
//! | `{given}` | The query's own rows, as a table |
//! | `{in_order}` | The clause that keeps their order. One row needs none, which spares the plan a step |
//! | `{for update}`, and its like | That clause, unless the database has one writer and so no row locks |
//! | `{now}` | The database's clock |
//! | `{address}` | Text that tells this store from all others, and from its copies |
//! | `{as_span}` | What makes the value before it a length of time, even if it came as text |
//! | `{server_epoch}` | Text that changes when the server may have lost commits |
//! | `{strpos}` | The function that finds text in text |
//! | `{fits}` | The operator that holds text against a [`Dialect::search_pattern`] |
//! | `{lane_of_group}` | The column `lane`, spelt so that the index of ordering groups is used |
//!
//! Templates also write `lane - 0`, which keeps a plan off the primary key: that would read a
//! lane's whole queue.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::RwLock;

use super::codec::EVENT_COLUMNS;
use super::statement::Query;
use crate::consumer::search::TextSearch;
use crate::store::clock::Clock;
use crate::store::connection::{Statement, Value};
use crate::store::errors::Classifier;
use crate::time;

pub(crate) struct Dialect {
    /// What goes before the name of each table.
    pub prefix: String,
    /// Placeholders, each with its text. The first of a name counts.
    pub terms: Vec<(&'static str, String)>,
    /// Templates to run in place of the shared ones of these names. With `None`, nothing is run and
    /// there are no rows.
    pub overrides: Vec<(&'static str, Option<&'static str>)>,
    /// What gives a value its type, even if it came as text.
    pub cast: fn(&Value<'_>) -> &'static str,
    /// `{given}` for several rows of these columns, from the placeholder that each would have.
    pub given_rows: fn(&[&str], &[String]) -> String,
    /// What `{fits}` takes on its right.
    pub search_pattern: fn(&TextSearch) -> String,
    pub one_writer: bool,
    /// Off behind a pooler that cannot follow prepared statements.
    pub prepares: bool,
    /// What `{now}` rounds down to. Each wait is lengthened by it, so that none is cut short.
    pub tick_micros: i64,
    /// While it is stopped, `{now}` is its time in microseconds.
    pub clock: Clock,
    pub classify: Classifier,
    /// By the template's address, and whether it is given many rows.
    pub rendered: RwLock<HashMap<(usize, bool), Arc<str>>>,
}

impl Dialect {
    pub fn script(&self, template: &str) -> String {
        self.script_with(template, &[])
    }

    /// `own` are further placeholders, which come before the dialect's.
    pub fn script_with(&self, template: &str, own: &[(&'static str, String)]) -> String {
        let mut pieces = template.split('{');
        let mut text = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let found = piece.split_once('}');
            match found.and_then(|(name, rest)| Some((self.term(name, own)?, rest))) {
                Some((term, rest)) => text.extend([&*term, rest]),
                // SQL has braces of its own, as in `'{}'`.
                None => text.extend(["{", piece]),
            }
        }
        text
    }

    fn term(&self, name: &str, own: &[(&'static str, String)]) -> Option<String> {
        if let Some((_, text)) = own.iter().chain(&self.terms).find(|(it, _)| *it == name) {
            return Some(text.clone());
        }
        match name {
            "event" => Some(EVENT_COLUMNS.join(", ")),
            "replace_event" => {
                Some(EVENT_COLUMNS.map(|it| format!("{it} = excluded.{it}")).join(", "))
            }
            "tenant" => Some("coalesce(substr(tenant, 1, 200), '')".to_owned()),
            "event_without_payload" => {
                Some(EVENT_COLUMNS.map(|it| if it == "payload" { "''" } else { it }).join(", "))
            }
            lock if lock.starts_with("for ") => {
                Some(if self.one_writer { "" } else { lock }.to_owned())
            }
            _ => Some(format!("{}{}", self.prefix, name.strip_prefix("eventbus.")?)),
        }
    }

    /// `None` if there is nothing to run.
    pub(super) fn statement<'a>(&self, mut query: Query<'a>) -> Option<Statement<'a>> {
        if query.is_given_nothing() {
            return None;
        }
        if let Some((_, own)) = self.overrides.iter().find(|(name, _)| *name == query.name) {
            query.template = (*own)?;
        }
        let text = match self.clock.stopped_at().filter(|_| query.template.contains("{now}")) {
            Some(now) => self.render(&query, vec![("now", time::to_micros(now).to_string())]),
            None => {
                self.lengthen_waits(&mut query);
                self.cached(&query)
            }
        };
        let width = query.is_given_many().then_some(query.columns.len());
        let Query { values, cells, .. } = query;
        Some(Statement { text, values, cells, width, prepared: self.prepares })
    }

    fn lengthen_waits(&self, query: &mut Query<'_>) {
        for value in query.values.iter_mut().chain(&mut query.cells) {
            if let Value::Span(Some(micros @ 1..)) = value {
                *micros += self.tick_micros;
            }
        }
    }

    fn cached(&self, query: &Query<'_>) -> Arc<str> {
        let key = (query.template.as_ptr().addr(), query.is_given_many());
        if let Some(text) = self.rendered.read().get(&key) {
            return text.clone();
        }
        let text = self.render(query, Vec::new());
        self.rendered.write().insert(key, text.clone());
        text
    }

    fn render(&self, query: &Query<'_>, mut own: Vec<(&'static str, String)>) -> Arc<str> {
        let first_row = query.cells.iter().take(query.columns.len()).zip(query.values.len() + 1..);
        let values: Vec<_> =
            first_row.map(|(it, at)| format!("${at}{}", (self.cast)(it))).collect();
        let (given, order) = if query.is_given_many() {
            ((self.given_rows)(&query.columns, &values), "order by ordinal")
        } else {
            let values =
                query.columns.iter().zip(&values).map(|(it, value)| format!("{value} as {it}, "));
            (format!("(select {}1 as ordinal) as given", values.collect::<Vec<_>>().concat()), "")
        };
        own.extend([("given", given), ("in_order", order.to_owned())]);
        self.script_with(query.template, &own).into()
    }
}
