//! Finds print for which a recogniser gave no letters. They pass over a script that they lack, and are sure of the rest.

use std::ops::Range;

use evidence::signal::Rgb;

use super::LINE_HEIGHT;

const HEIGHT: usize = LINE_HEIGHT as usize;
/// About two characters, beyond the half of a letter on each side.
const SHORTEST: usize = HEIGHT * 3 / 2;
/// A shorter box is more often a thing in the picture than writing.
const SHORTEST_LINE: usize = HEIGHT * 5 / 2;
/// A step of brightness over two pixels that is the edge of a stroke.
const EDGE: u8 = 48;

/// The middle of each such stretch. `letters` has the middle of each letter that was read, in order. All are in pixels.
pub fn stretches(line: &Rgb, letters: impl Iterator<Item = f32>) -> Vec<f32> {
    let width = line.size.width as usize;
    let taken = letters.map(|middle| (middle as usize).saturating_sub(HEIGHT / 3)..middle as usize + HEIGHT / 3);
    let (mut middles, mut reached) = (Vec::new(), 0);
    for letter in taken.chain(std::iter::once(width..width)).filter(|_| width >= SHORTEST_LINE) {
        let gap = reached..letter.start.min(width);
        if gap.len() >= SHORTEST && is_print(line, gap.clone()) {
            middles.push(gap.start.midpoint(gap.end) as f32);
        }
        reached = letter.end;
    }
    middles
}

/// Print has strokes that run across the line, all along it, and little above and below them. Rules and leader dots
/// lack the first, and fences and windows the second.
fn is_print(line: &Rgb, columns: Range<usize>) -> bool {
    let pixels = line.bytes.as_chunks::<3>().0;
    let edges = |rows: Range<usize>, columns: Range<usize>| {
        let row = |y: usize| &pixels[y * line.size.width as usize..][columns.clone()];
        let is_edge = |three: &&[[u8; 3]]| (0..3).any(|channel| three[0][channel].abs_diff(three[2][channel]) >= EDGE);
        let count = rows.clone().map(|y| row(y).windows(3).filter(is_edge).count()).sum::<usize>();
        count as f32 / (rows.len() * columns.len()) as f32
    };
    let middle = HEIGHT * 3 / 10..HEIGHT * 7 / 10;
    let cells =
        Vec::from_iter(columns.clone().step_by(HEIGHT / 2).map(|start| start..columns.end.min(start + HEIGHT / 2)));
    let stroked = cells.iter().filter(|&cell| edges(middle.clone(), cell.clone()) >= 0.08).count();
    let margins = edges(0..3, columns.clone()).max(edges(HEIGHT - 3..HEIGHT, columns.clone()));
    stroked * 4 >= cells.len() * 3 && margins * 3.0 < edges(middle, columns)
}
