//! The results: Markdown tables, and a chart of the races.

use std::fmt;
use std::path::Path;

use plotters::prelude::*;

use crate::Result;

#[derive(Clone, Copy)]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
    None,
}

#[derive(Default)]
pub struct Report {
    measures: Vec<String>,
    races: Vec<Lane>,
}

struct Lane {
    race: String,
    contender: String,
    rate: f64,
    detail: String,
}

impl Report {
    pub fn measure(&mut self, name: &str, value: f64, target: Target, detail: impl fmt::Display) {
        let verdict = |is_met| if is_met { "met" } else { "**missed**" };
        let target = match target {
            Target::AtLeast(bound) => format!("≥ {bound}, {}", verdict(value >= bound)),
            Target::AtMost(bound) => format!("≤ {bound}, {}", verdict(value <= bound)),
            Target::None => String::new(),
        };
        let decimals = if value < 100.0 { 2 } else { 0 };
        self.measures.push(format!("| {name} | {value:.decimals$} | {target} | {detail} |"));
    }

    pub fn race(&mut self, race: &str, contender: &str, rate: f64, detail: impl Into<String>) {
        let (race, contender) = (race.to_owned(), contender.to_owned());
        self.races.push(Lane { race, contender, rate, detail: detail.into() });
    }

    /// One panel of bars for each race, each on a scale of its own.
    pub fn draw(&self, path: &Path) -> Result {
        const ROW: i32 = 26;
        const BARS: std::ops::Range<i32> = 200..640;
        let races: Vec<_> = self.races.chunk_by(|a, b| a.race == b.race).collect();
        let height = ROW as u32 * (self.races.len() + 2 * races.len()) as u32;
        let canvas = SVGBackend::new(path, (720, height)).into_drawing_area();
        canvas.fill(&WHITE)?;
        let font = ("sans-serif", 17).into_font();
        let mut top = ROW / 2;
        for lanes in races {
            canvas.draw_text(&lanes[0].race, &font.style(FontStyle::Bold).into(), (12, top + 4))?;
            let fastest = lanes.iter().map(|lane| lane.rate).fold(0.0, f64::max);
            for lane in lanes {
                top += ROW;
                let end = BARS.start + (BARS.len() as f64 * lane.rate / fastest) as i32;
                let is_ours = lane.contender.starts_with("longlog");
                let colour = if is_ours { RGBColor(31, 111, 178) } else { RGBColor(176, 182, 188) };
                canvas.draw(&Rectangle::new(
                    [(BARS.start, top), (end, top + ROW - 6)],
                    colour.filled(),
                ))?;
                canvas.draw_text(&lane.contender, &font.clone().into(), (12, top + 4))?;
                canvas.draw_text(
                    &format!("{:.0}", lane.rate),
                    &font.clone().into(),
                    (end + 6, top + 4),
                )?;
            }
            top += 2 * ROW;
        }
        Ok(canvas.present()?)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| Measure | Result | Target | Detail |\n|---|--:|---|---|")?;
        self.measures.iter().try_for_each(|row| writeln!(f, "{row}"))?;
        writeln!(f, "\n| Race | Contender | Rate | Latency |\n|---|---|--:|---|")?;
        self.races.iter().try_for_each(|Lane { race, contender, rate, detail }| {
            writeln!(f, "| {race} | {contender} | {rate:.0} | {detail} |")
        })
    }
}
