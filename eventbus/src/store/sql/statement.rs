//! A statement's template and its values, for any database.

use crate::store::connection::Value;

#[derive(Clone, Debug)]
pub(crate) struct Query<'a> {
    /// The path of its file, by which a dialect can override it.
    pub(super) name: &'static str,
    pub(super) template: &'static str,
    /// `$1`, `$2` and so on.
    pub(super) values: Vec<Value<'a>>,
    /// The names of the columns of `{given}`, and its rows end to end.
    pub(super) columns: Vec<&'static str>,
    pub(super) cells: Vec<Value<'a>>,
}

impl<'a> Query<'a> {
    pub fn new(name: &'static str, template: &'static str) -> Self {
        Self { name, template, values: Vec::new(), columns: Vec::new(), cells: Vec::new() }
    }

    pub fn bind(mut self, value: impl Into<Value<'a>>) -> Self {
        self.values.push(value.into());
        self
    }

    /// Supplies the table that the statement calls `{given}`. It also gets an `ordinal` column,
    /// from 1. A statement that is given no rows is not run, and returns none.
    pub fn given<Cells: IntoIterator<Item = Value<'a>>>(
        mut self,
        columns: &[&'static str],
        rows: impl IntoIterator<Item = Cells>,
    ) -> Self {
        self.columns = columns.to_vec();
        let rows = rows.into_iter();
        self.cells = Vec::with_capacity(rows.size_hint().0 * columns.len());
        self.cells.extend(rows.flatten());
        self
    }

    /// Supplies a `{given}` of one column.
    pub fn given_list<T: Into<Value<'a>>>(
        self,
        column: &'static str,
        items: impl IntoIterator<Item = T>,
    ) -> Self {
        self.given(&[column], items.into_iter().map(|item| [item.into()]))
    }

    pub(super) fn is_given_nothing(&self) -> bool {
        !self.columns.is_empty() && self.cells.is_empty()
    }

    /// One row goes as plain values, which is faster, and more go as arrays.
    pub(super) fn is_given_many(&self) -> bool {
        self.cells.len() > self.columns.len()
    }
}
