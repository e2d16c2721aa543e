//! The timeline as notes to read, with a link to each moment.

use crate::Record;
use crate::matching::one_line;
use crate::timeline::{Row, Timeline};

/// `sheets` are the names of the contact sheets beside the file.
pub fn markdown(record: &Record, sheets: &[String]) -> String {
    let timeline = Timeline::whole(record);
    let mut notes = format!("# {}\n\n", escaped(&record.title));
    let facts = [Some(timeline.description()), timeline.credit(), Some(record.coverage.statement())]
        .into_iter()
        .flatten()
        .chain(timeline.notes())
        .chain(timeline.watermarks());
    for fact in facts {
        notes.extend(fact.lines().map(|line| escaped(line) + "\n\n"));
    }
    notes.extend(sheets.iter().map(|name| format!("![Contact sheet]({name})\n\n")));
    let mut chapter = None;
    for (section, rows) in timeline.sections() {
        notes
            .extend(timeline.chapter_heading(section, &mut chapter).map(|title| format!("## {}\n\n", escaped(&title))));
        if rows.is_empty() {
            continue;
        }
        let is_in_chapter = chapter.is_some() && !matches!(rows[0], Row::Reaction(_));
        notes += &format!("{} {}\n\n", if is_in_chapter { "###" } else { "##" }, timeline.heading(section));
        for run in rows.chunk_by(|a, b| matches!((a, b), (Row::Under(_), Row::Under(_)))) {
            match &run[0] {
                Row::Shots(text) => notes += &format!("- *{text}*\n"),
                Row::Reaction(text) => {
                    let indent = if text.starts_with(' ') { "  " } else { "" };
                    notes += &format!("{indent}- {}\n", escaped(text.trim_start()));
                }
                Row::Timed { at, verb, text } => {
                    notes += &format!("- [{at}](<{}>) **{verb}** {}\n", record.link_to(*at), escaped(text));
                }
                // Indented code needs no escapes, and keeps its spacing.
                Row::Under(_) => {
                    let lines = run.iter().map(|row| format!("      {}\n", one_line(row.text())));
                    notes += &format!("\n{}\n", lines.collect::<String>());
                }
            }
        }
        notes.push('\n');
    }
    notes
}

fn escaped(text: &str) -> String {
    let escape = |c: char| "\\`*_[]<>&#|~$".contains(c).then_some('\\').into_iter().chain([c]);
    one_line(text).chars().flat_map(escape).collect()
}
