//! Sizes and rectangles, in displayed pixels.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size {
    pub width: u32,
    pub height: u32,
}

impl Size {
    pub const fn new(width: u32, height: u32) -> Self {
        Self { width, height }
    }

    pub fn area(self) -> u64 {
        u64::from(self.width) * u64::from(self.height)
    }

    pub fn scaled(self, by: f32) -> Self {
        let side = |length: u32| ((length as f32 * by).round() as u32).max(1);
        Self::new(side(self.width), side(self.height))
    }

    /// The largest size of this shape that fits in `room`, but no larger than it is.
    pub fn within(self, room: Self) -> Self {
        self.scaled((room.width as f32 / self.width as f32).min(room.height as f32 / self.height as f32).min(1.0))
    }

    pub fn turned(self) -> Self {
        Self::new(self.height, self.width)
    }

    pub fn rect(self) -> Rect {
        Rect { x: 0, y: 0, width: self.width, height: self.height }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Rect {
    pub x: u32,
    pub y: u32,
    pub width: u32,
    pub height: u32,
}

impl Rect {
    pub fn from_edges(left: u32, top: u32, right: u32, bottom: u32) -> Self {
        Self { x: left, y: top, width: right.saturating_sub(left), height: bottom.saturating_sub(top) }
    }

    pub fn right(self) -> u32 {
        self.x + self.width
    }

    pub fn bottom(self) -> u32 {
        self.y + self.height
    }

    pub fn centre(self) -> (u32, u32) {
        (self.x + self.width / 2, self.y + self.height / 2)
    }

    pub fn size(self) -> Size {
        Size::new(self.width, self.height)
    }

    pub fn area(self) -> u64 {
        self.size().area()
    }

    pub fn intersection(self, other: Self) -> Self {
        let (right, bottom) = (self.right().min(other.right()), self.bottom().min(other.bottom()));
        Self::from_edges(self.x.max(other.x), self.y.max(other.y), right, bottom)
    }

    pub fn touches(self, other: Self) -> bool {
        self.intersection(other).area() > 0
    }

    pub fn union(self, other: Self) -> Self {
        let (right, bottom) = (self.right().max(other.right()), self.bottom().max(other.bottom()));
        Self::from_edges(self.x.min(other.x), self.y.min(other.y), right, bottom)
    }

    /// Grown on every side, but not out of `frame`.
    pub fn grown(self, x: u32, y: u32, frame: Size) -> Self {
        Self::from_edges(self.x.saturating_sub(x), self.y.saturating_sub(y), self.right() + x, self.bottom() + y)
            .intersection(frame.rect())
    }

    /// Intersection over union: 1 for the same rectangle, 0 for two that do not touch.
    pub fn likeness(self, other: Self) -> f32 {
        let shared = self.intersection(other).area();
        shared as f32 / (self.area() + other.area() - shared).max(1) as f32
    }

    /// The share of this rectangle that lies inside `other`.
    pub fn share_inside(self, other: Self) -> f32 {
        self.intersection(other).area() as f32 / self.area().max(1) as f32
    }

    /// The share of the smaller of two rectangles that lies inside the other.
    pub fn overlap(self, other: Self) -> f32 {
        self.share_inside(other).max(other.share_inside(self))
    }

    /// Whether two lines of text are of one size and stand at one height.
    pub fn same_row(self, other: Self) -> bool {
        let shared = self.bottom().min(other.bottom()).saturating_sub(self.y.max(other.y));
        shared * 10 >= self.height.max(other.height) * 6
    }
}
