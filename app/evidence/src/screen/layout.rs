//! Puts lines that appear together back in their places: tables keep their rows, and code its indentation.

use super::ScreenLine;
use crate::{Rect, Time};

/// Sorts by start, then row by row, then from left to right.
pub fn reading_order(lines: &mut [ScreenLine]) {
    lines.sort_by_key(|line| (line.start, line.area.centre().1, line.area.x));
    for row in lines.chunk_by_mut(|a, b| a.start == b.start && a.area.same_row(b.area)) {
        row.sort_by_key(|line| line.area.x);
    }
}

/// The text of a block of lines in reading order, one string for each row.
pub fn rows(block: &[&ScreenLine]) -> Vec<String> {
    let rows: Vec<&[&ScreenLine]> = block.chunk_by(|a, b| a.area.same_row(b.area)).collect();
    let margin = block.iter().map(|line| line.area.x).min().unwrap_or(0);
    let pitch = fixed_pitch(block);
    let indent =
        |row: &[&ScreenLine]| pitch.map_or(0, |pitch| ((row[0].area.x - margin) as f32 / pitch).round() as usize);
    let cells = |row: &[&ScreenLine]| row.iter().map(|line| line.text.as_str()).collect::<Vec<_>>().join(" | ");
    rows.into_iter().map(|row| " ".repeat(indent(row)) + &cells(row)).collect()
}

/// The rows that stand in part of the picture at one moment.
pub fn rows_at(lines: &[ScreenLine], at: Time, area: Rect) -> Vec<String> {
    let shown = lines.iter().filter(|line| line.span().contains(at) && line.area.touches(area));
    let mut shown: Vec<ScreenLine> = shown.map(|line| ScreenLine { start: at, ..line.clone() }).collect();
    reading_order(&mut shown);
    rows(&Vec::from_iter(&shown))
}

/// The width of a character, if the block is set in a fixed-width font with its lines on that grid.
fn fixed_pitch(block: &[&ScreenLine]) -> Option<f32> {
    let measurable = block.iter().filter(|line| line.text.is_ascii() && line.text.len() >= 8);
    let mut pitches: Vec<f32> = measurable.map(|line| line.area.width as f32 / line.text.len() as f32).collect();
    pitches.sort_by(f32::total_cmp);
    let pitch = *pitches.get(pitches.len() / 2).filter(|&&pitch| pitches.len() >= 2 && pitch > 1.0)?;
    let even = pitches.iter().filter(|other| (*other / pitch - 1.0).abs() < 0.06).count();
    (even * 4 >= pitches.len() * 3).then_some(pitch)
}
