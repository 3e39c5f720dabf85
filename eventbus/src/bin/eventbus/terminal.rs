//! All that is printed or asked. Data goes to the standard output, and the rest to the standard
//! error. Everything but [`Terminal::verbatim`] makes its text inert.

use std::fmt::Display;
use std::io::{self, IsTerminal as _, Write as _};

use comfy_table::{CellAlignment, presets};
use console::{Style, Term};
use serde::Serialize;

use crate::error::{Code, Result};
use crate::inert::{inert, inert_json};

pub struct Terminal {
    pub json: bool,
    pub yes: bool,
}

/// A remark for the person, which a script does not read. Failing to make it changes nothing.
pub fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", inert(&text.to_string()));
}

impl Terminal {
    /// Only for text that this program wrote.
    pub fn verbatim(&self, text: &str) -> Result<()> {
        let mut output = io::stdout().lock();
        output.write_all(text.as_bytes())?;
        Ok(output.flush()?)
    }

    pub fn line(&self, text: impl Display) -> Result<()> {
        self.styled(&Style::new(), text)
    }

    pub fn styled(&self, style: &Style, text: impl Display) -> Result<()> {
        self.verbatim(&format!("{}\n", style.apply_to(inert(&text.to_string()))))
    }

    pub fn json_line(&self, value: &impl Serialize) -> Result<()> {
        self.verbatim(&(to_json(value)? + "\n"))
    }

    /// What a command did, for a script or for a person.
    pub fn outcome(&self, value: &impl Serialize, sentence: impl Display) -> Result<()> {
        if self.json { self.json_line(value) } else { self.line(sentence) }
    }

    pub fn table(&self, Table { grid, styles }: &Table) -> Result<()> {
        // Only the last column is cut, since the others hold what is copied into the next command.
        let widths = grid.column_max_content_widths();
        let fixed =
            widths.iter().rev().skip(1).map(|width| usize::from(*width) + GAP).sum::<usize>();
        let window = Term::stdout().size_checked().map(|(_, columns)| usize::from(columns));
        let room = window.map_or(usize::MAX, |window| window.max(fixed + LEAST_OF_LAST_COLUMN));
        for (line, style) in grid.lines().zip(styles) {
            self.styled(style, console::truncate_str(line.trim_end(), room, "…"))?;
        }
        Ok(())
    }

    /// Succeeds if `--yes` was given, or if someone at a terminal agrees to the `consequence`.
    pub fn confirm(&self, consequence: impl Display) -> Result<()> {
        if self.yes {
            return Ok(());
        }
        note(consequence);
        if !io::stdin().is_terminal() {
            let cause = "nothing was changed, since there is no terminal to confirm it at";
            return Err(Code::Refused.because(cause).hint("add --yes to go ahead"));
        }
        let _ = write!(io::stderr(), "Go ahead? [y/N] ");
        let answer = io::stdin().lines().next().and_then(io::Result::ok).unwrap_or_default();
        match answer.trim().to_lowercase().as_str() {
            "y" | "yes" => Ok(()),
            _ => Err(Code::Refused.because("nothing was changed")),
        }
    }
}

pub fn to_json(value: &impl Serialize) -> Result<String> {
    Ok(inert_json(&serde_json::to_string(value).map_err(io::Error::from)?))
}

const GAP: usize = 2;
const LEAST_OF_LAST_COLUMN: usize = 40;
/// One long cell would widen every row. `--json` has the whole of it.
const WIDEST_CELL: usize = 1000;

pub enum Column {
    Text(&'static str),
    Figure(&'static str),
}

pub struct Table {
    grid: comfy_table::Table,
    /// One for each line, that of the headings included.
    styles: Vec<Style>,
}

impl Table {
    pub fn new<const N: usize>(columns: [Column; N]) -> Self {
        let mut grid = comfy_table::Table::new();
        let headings = columns.iter().map(|(Column::Text(name) | Column::Figure(name))| *name);
        grid.load_style(presets::NOTHING).set_header(headings);
        for (column, kind) in grid.column_iter_mut().zip(columns) {
            column.set_padding((0, GAP as u16));
            if matches!(kind, Column::Figure(_)) {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        Self { grid, styles: vec![Style::new().bold()] }
    }

    pub fn add(&mut self, cells: &[&str]) {
        self.add_styled(Style::new(), cells);
    }

    pub fn add_styled(&mut self, style: Style, cells: &[&str]) {
        let shown =
            |cell: &&str| console::truncate_str(&inert(cell), WIDEST_CELL, "…").into_owned();
        self.grid.add_row(cells.iter().map(shown));
        self.styles.push(style);
    }
}
