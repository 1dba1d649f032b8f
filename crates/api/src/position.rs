//! A place in a file.

use std::fmt;

use mizzen_collections::Text;
use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Position {
    pub file: Text,
    /// Counted from one, as `column` is.
    pub line: usize,
    pub column: usize,
    /// How many characters from `column` on are meant.
    pub width: usize,
    /// The whole line. It is empty if that is very long, or may be part of a Secret.
    pub text: String,
}

impl Position {
    /// A line whose text is not known.
    pub fn of_line(file: Text, line: usize) -> Self {
        Self { file, line, column: 1, width: 0, text: String::new() }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.file, self.line)
    }
}
