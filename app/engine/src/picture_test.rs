//! Some accounts never see a tool's pictures. The only way to tell is to show a code that is in no text, and ask for it.

use std::fs;

use chrono::{DateTime, SubsecRound, Utc};
use evidence::Code;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use sources::Check;

use crate::engine::Engine;
use crate::{Result, Settings};

const FILE: &str = "picture-test.json";
/// None looks like another.
const LETTERS: &[u8] = b"ACEFHKMNPRTWXY347";
const LENGTH: usize = 6;

/// The last one.
#[derive(Serialize, Deserialize)]
struct Test {
    code: String,
    shown_at: DateTime<Utc>,
    was_read: Option<bool>,
}

impl Engine {
    /// A PNG with a new code.
    pub fn show_picture_test(&self) -> Result<ByteBuf> {
        let code: String = (0..LENGTH).map(|_| char::from(LETTERS[fastrand::usize(..LETTERS.len())])).collect();
        let picture = render::code::render(&code)?;
        self.save_picture_test(&Test { code, shown_at: Utc::now().trunc_subsecs(0), was_read: None })?;
        Ok(picture.into())
    }

    /// Whether that was the code. Only the first answer counts, so it cannot be found by guessing.
    pub fn answer_picture_test(&self, answer: &str) -> Result<bool> {
        let _one_at_a_time = self.queue.lock();
        let none = || Code::InvalidArgument.because("No picture test has been shown; call this without a code first.");
        let mut test = self.picture_test().ok_or_else(none)?;
        let was_read = *test.was_read.get_or_insert(evidence::matching::bare(answer).eq_ignore_ascii_case(&test.code));
        self.save_picture_test(&test).map(|()| was_read)
    }

    pub fn check_picture_test(&self) -> Check {
        const NAME: &str = "Picture test";
        let Some(Test { code, shown_at, was_read }) = self.picture_test() else {
            return Check::skipped(NAME, "not run; ask the assistant to \"run the Video Evidence picture test\"");
        };
        let is_described = Settings::load().is_ok_and(|settings| settings.ways.describe_url.is_some());
        match was_read {
            None => Check::skipped(NAME, format!("the picture of {shown_at} shows {code}; compare that with what the assistant read")),
            Some(true) => Check::new(NAME, Ok(Some(format!("the assistant read the code {code} on {shown_at}")))),
            Some(false) if is_described => Check::skipped(NAME, "the assistant does not see pictures, and gets descriptions"),
            Some(false) => Check::new(NAME, Err(Code::Unavailable.because(format!(
                "The assistant could not read the code on {shown_at}, so it does not see pictures. Text still works, and \
                 describe_url has a model describe them."
            )))),
        }
    }

    fn picture_test(&self) -> Option<Test> {
        serde_json::from_slice(&fs::read(self.settings.data.join(FILE)).ok()?).ok()
    }

    fn save_picture_test(&self, test: &Test) -> Result<()> {
        disk::replace(&self.settings.data.join(FILE), serde_json::json!(test).to_string().as_bytes())
    }
}
