//! The two pictures: a project's parts with their imports, and its drift. Each is one file with no script in it.

use switchback_workflows::{Blueprint, Point};

use crate::terminal::escape_control;

const STYLE: &str = "<style>text{font:12px ui-monospace,monospace;fill:#222}.back{fill:#fff}.box{fill:#eef2f7;stroke:#789}\
path,polyline{fill:none;stroke:#578}.bad{stroke:#c22}circle{fill:#c22}.title{font-weight:bold}\
@media(prefers-color-scheme:dark){text{fill:#ddd}.back{fill:#16181c}.box{fill:#262c36}path,polyline{stroke:#9bd}}</style>";
/// The width of a character.
const PITCH: f64 = 7.3;
/// How many of each measure's worst steps are listed by name.
const NAMED: usize = 5;

/// A measure that is followed from commit to commit.
pub(crate) struct Series {
    /// Its name in JSON.
    pub(crate) key: &'static str,
    /// Its name for people.
    pub(crate) title: &'static str,
    pub(crate) value: fn(&Point) -> f64,
}

pub(crate) const SERIES: [Series; 4] = [
    Series { key: "erosion", title: "erosion", value: |point| point.measured.erosion },
    Series { key: "cloned", title: "cloned", value: |point| point.measured.cloned },
    Series { key: "breaches", title: "breaches", value: |point| point.breaches as f64 },
    Series { key: "modules_in_cycles", title: "in cycles", value: |point| point.modules_in_cycles as f64 },
];

fn document(width: f64, height: f64, body: &str) -> String {
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width:.0}\" height=\"{height:.0}\" viewBox=\"0 0 {width:.0} {height:.0}\">\n\
         {STYLE}\n<rect class=\"back\" width=\"100%\" height=\"100%\"/>\n{body}</svg>\n"
    )
}

fn escaped(text: &str) -> String {
    escape_control(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

fn text(x: f64, y: f64, attributes: &str, text: &str) -> String {
    format!("<text x=\"{x:.1}\" y=\"{y:.1}\" {attributes}>{}</text>\n", escaped(text))
}

/// Draws a project's parts and imports, with one row for each layer. Imports that go up are red.
pub(crate) fn graph(blueprint: &Blueprint) -> String {
    let parts = &blueprint.parts;
    let shared = |start: &&str| parts.iter().all(|part| part.name.starts_with(*start));
    let first = parts.first().map_or("", |part| &part.name);
    let folder = first.rmatch_indices('/').map(|(slash, _)| &first[..=slash]).find(shared).unwrap_or_default();
    let width_of = |at: usize| parts[at].name[folder.len()..].chars().count() as f64 * PITCH + 16.0;
    let indices = Vec::from_iter(0..parts.len());
    let rows: Vec<_> = indices.chunk_by(|a, b| parts[*a].layer == parts[*b].layer).collect();
    let length = |row: &[usize]| row.iter().map(|part| width_of(*part) + 20.0).sum::<f64>();
    let width = rows.iter().map(|row| length(row)).fold(560.0, f64::max) + 160.0;
    let mut centres = Vec::new();
    for (number, row) in rows.iter().enumerate() {
        let mut left = (width - length(row)) / 2.0;
        for &at in *row {
            centres.push((left + 10.0 + width_of(at) / 2.0, 60.0 + 70.0 * number as f64));
            left += width_of(at) + 20.0;
        }
    }
    let mut body = text(10.0, 20.0, "class=\"title\"", &format!("{folder}  imports go down, and the red ones go up"));
    for import in &blueprint.imports {
        let (x1, y1) = centres[import.from];
        let (x2, y2) = centres[import.to];
        // Curve an import that skips layers, so that it does not run behind them.
        let swing = ((y2 - y1).abs() - 70.0).max(0.0).sqrt() * if import.upward { 14.0 } else { -14.0 };
        body += &format!(
            "<path {} stroke-width=\"{:.1}\" opacity=\".6\" d=\"M{x1:.0} {y1} Q{:.0} {} {x2:.0} {y2}\"><title>{}</title></path>\n",
            if import.upward { "class=\"bad\" stroke-dasharray=\"5 3\"" } else { "" },
            0.7 + (import.count as f64).ln(),
            (x1 + x2) / 2.0 + swing,
            (y1 + y2) / 2.0,
            escaped(&format!("{} imports {}: {}", parts[import.from].name, parts[import.to].name, import.count)),
        );
    }
    for (at, (x, y)) in centres.into_iter().enumerate() {
        let wide = width_of(at);
        let top = y - 13.0;
        body += &format!(
            "<rect class=\"box\" x=\"{:.0}\" y=\"{top}\" width=\"{wide:.0}\" height=\"26\" rx=\"4\"/>",
            x - wide / 2.0
        );
        body += &text(x, y + 4.0, "text-anchor=\"middle\"", &parts[at].name[folder.len()..]);
    }
    document(width, 30.0 + 70.0 * rows.len() as f64, &body)
}

/// Returns the worst steps of a measure, as `(index, increase)` pairs with the largest increase first.
pub(crate) fn worst(points: &[Point], Series { key, value, .. }: &Series) -> Vec<(usize, f64)> {
    let worse = (1..points.len()).filter(|at| points[*at].worse.contains(key));
    let mut rises: Vec<_> = worse.map(|at| (at, value(&points[at]) - value(&points[at - 1]))).collect();
    rises.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    rises.truncate(NAMED);
    rises
}

pub(crate) fn figure(value: f64) -> String {
    if value.fract() == 0.0 { format!("{value}") } else { format!("{value:.3}") }
}

/// Draws the drift chart: one panel for each measure, with its worst steps listed below it.
pub(crate) fn chart(points: &[Point]) -> String {
    let mut body = String::new();
    let mut top = 30.0;
    let x = |at: usize| 70.0 + 800.0 * at as f64 / (points.len().max(2) - 1) as f64;
    for series @ Series { title, value, .. } in &SERIES {
        let (low, high) =
            points.iter().map(value).fold((f64::MAX, 0.0), |(low, high), figure| (figure.min(low), figure.max(high)));
        let y = |at: usize| top + 120.0 - 100.0 * (value(&points[at]) - low) / (high - low).max(1e-9);
        let line: String = (0..points.len()).map(|at| format!("{:.1},{:.1} ", x(at), y(at))).collect();
        body += &text(10.0, top, "class=\"title\"", title);
        body += &format!("<polyline stroke-width=\"1.5\" points=\"{line}\"/>\n");
        body += &text(10.0, top + 124.0, "", &figure(low));
        if high > low {
            body.push_str(&text(10.0, top + 24.0, "", &figure(high)));
        }
        let worst = worst(points, series);
        let ends = [(0, "start"), (points.len() - 1, "end")];
        for (at, anchor) in ends {
            let when = points[at].date.as_ref().unwrap_or(&points[at].commit);
            body += &text(x(at), top + 138.0, &format!("text-anchor=\"{anchor}\""), when);
        }
        for (number, &(at, rise)) in (1..).zip(&worst) {
            let Point { commit, subject, .. } = &points[at];
            body += &format!("<circle cx=\"{:.1}\" cy=\"{:.1}\" r=\"3.5\"/>", x(at), y(at));
            body += &text(x(at) - 12.0, y(at) - 4.0, "", &number.to_string());
            body += &text(
                70.0,
                top + 142.0 + 16.0 * f64::from(number),
                "",
                &format!("{number}. {commit:.10} +{} {subject:.85}", figure(rise)),
            );
        }
        top += 175.0 + 16.0 * worst.len() as f64;
    }
    document(900.0, top, &body)
}
