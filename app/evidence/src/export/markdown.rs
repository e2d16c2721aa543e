//! The timeline as notes to read, with a link to each moment.

use crate::Record;
use crate::matching::one_line;
use crate::timeline::{Row, Timeline};

/// `sheets` are the names of the contact sheets beside the file.
pub fn markdown(record: &Record, sheets: &[String]) -> String {
    let timeline = Timeline::whole(record);
    let mut notes = format!("# {}\n\n", escaped(&record.title));
    let facts = [timeline.description(), record.coverage.statement()]
        .into_iter()
        .chain(timeline.notes())
        .chain(timeline.watermarks());
    for fact in facts {
        notes.extend(fact.lines().map(|line| escaped(line) + "\n\n"));
    }
    notes.extend(sheets.iter().map(|name| format!("![Contact sheet]({name})\n\n")));
    for (section, rows) in timeline.sections() {
        notes += &format!("## {}\n\n", timeline.heading(section));
        for run in rows.chunk_by(|a, b| matches!((a, b), (Row::Under(_), Row::Under(_)))) {
            match &run[0] {
                Row::Shots(text) => notes += &format!("- *{text}*\n"),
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
