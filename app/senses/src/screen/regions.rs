//! Groups marks on a grid, and rectangles, into regions.

use evidence::{Rect, Size};

/// The bounds and members of each group of marks that touch, or are at most `reach` apart sideways.
pub fn components(mut marks: Vec<bool>, grid: Size, reach: usize) -> Vec<(Rect, Vec<usize>)> {
    let (width, height) = (grid.width as usize, grid.height as usize);
    let mut found = Vec::new();
    for seed in 0..marks.len() {
        if !std::mem::take(&mut marks[seed]) {
            continue;
        }
        let place = |index: usize| Rect { x: (index % width) as u32, y: (index / width) as u32, width: 1, height: 1 };
        let (mut members, mut bounds, mut visited) = (vec![seed], place(seed), 0);
        while let Some(&member) = members.get(visited) {
            let (x, y) = (member % width, member / width);
            for row in y.saturating_sub(1)..(y + 2).min(height) {
                let near = row * width + x.saturating_sub(reach)..row * width + (x + reach + 1).min(width);
                members.extend(near.filter(|&other| std::mem::take(&mut marks[other])));
            }
            bounds = bounds.union(place(member));
            visited += 1;
        }
        found.push((bounds, members));
    }
    found
}

/// Replaces each pair that `belong` together by their union, until no such pair is left.
pub fn merged(areas: impl IntoIterator<Item = Rect>, belong: impl Fn(Rect, Rect) -> bool) -> Vec<Rect> {
    let mut merged: Vec<Rect> = Vec::new();
    for mut area in areas {
        while let Some(index) = merged.iter().position(|&other| belong(area, other)) {
            area = area.union(merged.remove(index));
        }
        merged.push(area);
    }
    merged
}
