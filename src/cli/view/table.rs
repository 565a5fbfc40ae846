//! Aligned columns.

use std::io;

use console::{Alignment, measure_text_width, pad_str, style};

use crate::cli::terminal::Output;

/// Rows are measured this many at a time, so that a long listing starts at once and stays small.
const ROWS_HELD: usize = 500;

pub struct Table {
    /// Each column's width so far, and its alignment.
    columns: Vec<(usize, Alignment)>,
    rows: Vec<Vec<String>>,
    is_empty: bool,
}

impl Table {
    /// A heading that starts with `>` aligns its column to the right.
    pub fn new(headings: &[&str]) -> Self {
        let side =
            |name: &&str| if name.starts_with('>') { Alignment::Right } else { Alignment::Left };
        let title = |name: &&str| style(name.trim_start_matches('>')).dim().to_string();
        Self {
            columns: headings.iter().map(|name| (0, side(name))).collect(),
            rows: vec![headings.iter().map(title).collect()],
            is_empty: true,
        }
    }

    /// The cells must have been escaped.
    pub fn row(&mut self, out: &mut Output, cells: impl Into<Vec<String>>) -> io::Result<()> {
        self.rows.push(cells.into());
        self.is_empty = false;
        if self.rows.len() < ROWS_HELD { Ok(()) } else { self.print(out) }
    }

    /// Returns whether there was any row. Without one, not even the headings are printed.
    pub fn finish(mut self, out: &mut Output) -> io::Result<bool> {
        if !self.is_empty {
            self.print(out)?;
        }
        Ok(!self.is_empty)
    }

    fn print(&mut self, out: &mut Output) -> io::Result<()> {
        for row in &self.rows {
            for (cell, (width, _)) in row.iter().zip(&mut self.columns) {
                *width = measure_text_width(cell).max(*width);
            }
        }
        for row in self.rows.drain(..) {
            let cells = row.iter().zip(&self.columns);
            let cells = cells.map(|(cell, (width, side))| pad_str(cell, *width, *side, None));
            out.line(cells.collect::<Vec<_>>().join("  ").trim_end())?;
        }
        Ok(())
    }
}
