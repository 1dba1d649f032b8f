//! The headline figures of some runs, as one picture.

use std::fmt::Write;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::mesh::ChangeKind;
use crate::report::{Launch, Load, Measure, fraction, rounded};

const PANELS: [(&str, Measure); 3] = [
    ("Peak memory, MiB", Measure::PeakMemory(Launch::First)),
    ("CPU to start, s", Measure::CpuToConfigured(Launch::First)),
    ("CPU for a pod change, ms", Measure::MedianCpu(Load::Single(ChangeKind::Pod))),
];
const LABEL_WIDTH: usize = 140;
const PANEL_WIDTH: usize = 230;
const LONGEST_BAR: f64 = 160.0;
const HEAD_HEIGHT: usize = 36;
const ROW_HEIGHT: usize = 48;
const ISTIOD_COLOUR: &str = "#9aa4af";
const MIZZEN_COLOUR: &str = "#0a66c2";

/// A row for each run. Each pair of bars has its own scale.
pub(crate) fn draw(results: &[PathBuf]) -> Result<String> {
    let width = LABEL_WIDTH + PANELS.len() * PANEL_WIDTH;
    let height = HEAD_HEIGHT + results.len() * ROW_HEIGHT + 24;
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' \
         font-family='sans-serif' font-size='13'>\n<rect width='100%' height='100%' fill='white'/>\n"
    );
    let left = |panel| LABEL_WIDTH + panel * PANEL_WIDTH;
    for (panel, (title, _)) in PANELS.iter().enumerate() {
        writeln!(svg, "<text x='{}' y='22' font-weight='bold'>{title}</text>", left(panel))?;
    }
    for (row, path) in results.iter().enumerate() {
        let read = || anyhow::Ok(serde_json::from_slice::<Value>(&fs::read(path)?)?);
        let run = read().with_context(|| format!("reading {}", path.display()))?;
        let top = HEAD_HEIGHT + row * ROW_HEIGHT;
        writeln!(svg, "<text x='10' y='{}'>{}</text>", top + 21, workload_name(&run))?;
        for (panel, (title, measure)) in PANELS.iter().enumerate() {
            let [theirs, ours] = figures(&run, *measure)
                .with_context(|| format!("{} lacks a figure: {title}", path.display()))?;
            let ratio = format!("{} ({})", rounded(ours), fraction(ours / theirs));
            let length = |figure: f64| LONGEST_BAR * figure / theirs.max(ours);
            svg += &bar((left(panel), top), length(theirs), ISTIOD_COLOUR, &rounded(theirs));
            svg += &bar((left(panel), top + 17), length(ours), MIZZEN_COLOUR, &ratio);
        }
    }
    svg += &bar((left(0), height - 22), 14.0, ISTIOD_COLOUR, "istiod");
    svg += &bar((left(0) + 80, height - 22), 14.0, MIZZEN_COLOUR, "Mizzen");
    Ok(svg + "</svg>\n")
}

fn workload_name(run: &Value) -> &'static str {
    match run["setting"]["workload"].as_str() {
        Some("ambient") if run["setting"]["shape"]["clusters"].as_u64() > Some(1) => {
            "Ambient, multicluster"
        }
        Some("ambient") => "Ambient",
        Some("sidecar") => "Sidecars, scoped",
        Some("sidecar-unscoped") => "Sidecars, unscoped",
        Some("gateway") => "Gateway",
        _ => "Small",
    }
}

/// Default istiod's, then Mizzen's.
fn figures(run: &Value, measure: Measure) -> Option<[f64; 2]> {
    let row = run["results"].as_array()?.iter().find(|row| row["measure"] == measure.label())?;
    Some([row["figures"]["istiod-default"].as_f64()?, row["figures"]["mizzen"].as_f64()?])
}

fn bar((x, y): (usize, usize), length: f64, colour: &str, label: &str) -> String {
    format!(
        "<rect x='{x}' y='{y}' width='{length:.0}' height='14' fill='{colour}'/>\
         <text x='{:.0}' y='{}'>{label}</text>\n",
        x as f64 + length + 5.0,
        y + 12
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn bars_are_as_long_as_the_figures_and_a_missing_figure_is_an_error() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let chart = |figures: Value| {
            let rows = PANELS.map(|(_, it)| json!({"measure": it.label(), "figures": figures}));
            fs::write(&file, json!({"results": rows}).to_string()).unwrap();
            draw(&[file.path().to_owned()])
        };
        let svg = chart(json!({"istiod-default": 400, "mizzen": 50})).unwrap();
        assert!(svg.contains("width='160'") && svg.contains("width='20'"), "{svg}");
        assert!(svg.contains("50.0 (1/8.0)"), "{svg}");
        assert!(chart(json!({"mizzen": 50})).is_err());
    }
}
