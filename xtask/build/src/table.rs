//! Figures and ratios as a Markdown table.

use std::fmt;

pub struct Table(Vec<Vec<String>>);

impl Table {
    pub fn new(headings: &[&str]) -> Table {
        Table(vec![headings.iter().map(|&heading| heading.into()).collect()])
    }

    /// A table for [`compare`](Self::compare).
    pub fn of_comparisons() -> Table {
        Table::new(&["case", "mpb", "yardstick", "its figure", "ratio", "must"])
    }

    pub fn push(&mut self, cells: impl IntoIterator<Item = String>) {
        self.0.push(cells.into_iter().collect());
    }

    /// Adds a row for a figure that `must` be at most so many times that of a `yardstick`.
    pub fn compare(&mut self, case: &str, ours: f64, yardstick: (&str, f64), must: Option<f64>) {
        let (name, theirs) = yardstick;
        let cells = [case.into(), figure(ours), name.into(), figure(theirs)];
        self.push(cells.into_iter().chain(ratio(ours / theirs, must)));
    }
}

/// Rounded, and with its thousands marked.
pub fn figure(value: f64) -> String {
    use thousands::Separable;
    if value < 100.0 { format!("{value:.1}") } else { value.round().separate_with_commas() }
}

/// The cells of a ratio and of its target.
pub fn ratio(ratio: f64, must: Option<f64>) -> [String; 2] {
    let verdict = |must| format!("{must:.2}{}", if ratio <= must { "" } else { " missed" });
    let digits = if ratio < 0.1 { 3 } else { 2 };
    [format!("{ratio:.digits$}"), must.map(verdict).unwrap_or_default()]
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = |column: usize| self.0.iter().map(|row| row[column].len()).fold(2, usize::max);
        let widths: Vec<_> = (0..self.0[0].len()).map(width).collect();
        let rule = widths.iter().enumerate().map(|(column, width)| match column {
            0 => "-".repeat(*width),
            _ => "-".repeat(width - 1) + ":",
        });
        for row in [&self.0[0], &rule.collect()].into_iter().chain(&self.0[1..]) {
            write!(f, "| {:1$} |", row[0], widths[0])?;
            for (cell, width) in row.iter().zip(&widths).skip(1) {
                write!(f, " {cell:>width$} |")?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}
