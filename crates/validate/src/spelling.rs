//! Guessing what a misspelt name was meant to be.

/// Longer names are not compared, which bounds the work.
const LONGEST_NAME: usize = 100;

/// The end of a sentence about `written`: `; did you mean X?`, or nothing if no name is close.
pub fn advice<'a>(written: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    if written.len() > LONGEST_NAME {
        return String::new();
    }
    let plain = |name: &str| name.to_ascii_lowercase().replace('_', "");
    let written = plain(written);
    let distances = names.into_iter().map(|it| (strsim::osa_distance(&written, &plain(it)), it));
    let nearest = distances.min().filter(|(distance, _)| *distance <= (written.len() / 3).min(3));
    nearest.map(|(_, name)| format!("; did you mean {name}?")).unwrap_or_default()
}
