//! What a site says about a video. All of it is strangers' text.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::audience::Audience;
use crate::record::Warning;
use crate::{Span, Time};

/// All that was taken from a video's page.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Published {
    pub metadata: Metadata,
    pub chapters: Vec<Chapter>,
    pub audience: Option<Audience>,
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Metadata {
    /// `youtube`, `bilibili`, or another site's host.
    pub platform: String,
    /// The site's own id.
    pub video_id: String,
    pub url: String,
    pub title: String,
    pub channel: Option<String>,
    pub published_at: Option<DateTime<Utc>>,
    pub duration_seconds: Option<Time>,
    pub description_snippet: String,
    pub language: Option<String>,
    /// Counted from 1.
    pub part: u32,
    pub parts: u32,
    pub view_count: Option<u64>,
    pub like_count: Option<u64>,
    pub comment_count: Option<u64>,
    /// `public` or `unlisted`; with the owner's cookies also `private` and the like.
    pub availability: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Chapter {
    pub start: Time,
    pub end: Time,
    pub title: String,
}

impl Chapter {
    pub fn span(&self) -> Span {
        Span::new(self.start, self.end)
    }

    /// In order, inside the video, and each ending by the time that the next begins.
    pub fn tidied(mut chapters: Vec<Self>, duration: Time) -> Vec<Self> {
        const MOST: usize = 500;
        chapters.iter_mut().for_each(|chapter| chapter.start = chapter.start.max(Time::ZERO));
        chapters.retain(|chapter| chapter.start < duration);
        chapters.sort_by_key(|chapter| chapter.start);
        chapters.dedup_by_key(|chapter| chapter.start);
        chapters.truncate(MOST);
        let mut next = duration;
        for chapter in chapters.iter_mut().rev() {
            // Sites give whole seconds, so the last chapter may stop just short of the end.
            let runs_on = chapter.end <= chapter.start || next - chapter.end <= Time::secs(1);
            (chapter.end, next) = (if runs_on { next } else { chapter.end }, chapter.start);
        }
        chapters
    }
}

impl Metadata {
    /// What a citation needs besides the title.
    pub fn credit(&self) -> String {
        let facts = [
            Some(self.url.clone()),
            self.channel.as_ref().map(|channel| format!("by {channel:?}")),
            self.published_at.map(|at| format!("published {}", at.date_naive())),
            (self.parts > 1).then(|| format!("part {} of {}", self.part, self.parts)),
            (self.availability != "public").then(|| self.availability.clone()),
        ];
        format!("From {}.", Vec::from_iter(facts.into_iter().flatten()).join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chapters_are_put_in_order_and_inside_the_video() {
        let chapter = |(start, end)| Chapter { start: Time::secs(start), end: Time::secs(end), title: String::new() };
        let given = [(40, 900), (-3, 25), (20, 30), (20, 22), (70, 80)].map(chapter).to_vec();
        assert_eq!(Chapter::tidied(given, Time::secs(60)), [(0, 20), (20, 30), (40, 60)].map(chapter));
    }
}
