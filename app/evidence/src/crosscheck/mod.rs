//! Holds what was said against what was on screen at the time.

mod figure;
mod numbers;
mod subtitles;

use serde::{Deserialize, Serialize};

use crate::screen::ScreenLine;
use crate::speech::SpeechLine;
use crate::{Span, Time};

/// A spoken number, and the one that stood in its place on screen, each as it was written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Difference {
    pub said: String,
    pub shown: String,
}

/// Marks the numbers that differ, and the subtitles and speech that are one. Both lists are in time order.
pub fn crosscheck(speech: &mut [SpeechLine], screen: &mut [ScreenLine]) {
    let visible = visible_during(speech, screen);
    numbers::mark(speech, screen, &visible);
    subtitles::join(speech, screen, &visible);
}

/// For each line of speech, the indices of the lines on screen while it was said.
fn visible_during(speech: &[SpeechLine], screen: &[ScreenLine]) -> Vec<Vec<usize>> {
    const REACH: Time = Time::ms(700);
    let (mut open, mut next) = (Vec::new(), 0);
    let during = |line: &SpeechLine| {
        let Span { start, end } = line.span().padded(REACH);
        while screen.get(next).is_some_and(|shown| shown.start <= end) {
            open.push(next);
            next += 1;
        }
        open.retain(|&index| screen[index].end >= start);
        open.iter().copied().filter(|&index| screen[index].start <= end).collect()
    };
    speech.iter().map(during).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Rect;
    use crate::captions::Cue;
    use crate::screen::{Kind, Sighting};
    use crate::speech::SpeechSource;

    /// `rows` are on screen together, with a table's cells parted by a bar.
    fn checked(said: &str, rows: &[&str], kind: Kind) -> (SpeechLine, Vec<ScreenLine>) {
        let span = Span::new(Time::secs(10), Time::secs(15));
        let mut speech = [Cue { span, text: said.into() }.line(SpeechSource::Captions, None)];
        let mut screen = Vec::new();
        for (row, y) in rows.iter().zip(0..) {
            for (text, x) in row.split('|').zip(0..) {
                let area = Rect { x: x * 300, y: y * 50, width: 250, height: 40 };
                let sighting = Sighting { span, text: text.into(), area, confidence: 0.99, moving: false };
                screen.push(ScreenLine { kind, ..(&sighting).into() });
            }
        }
        crosscheck(&mut speech, &mut screen);
        (speech[0].clone(), screen)
    }

    fn differing(said: &str, rows: &[&str]) -> String {
        checked(said, rows, Kind::Text).0.differs.iter().map(|found| found.shown.as_str()).collect()
    }

    #[test]
    fn a_misquoted_number_is_marked_in_words_or_digits() {
        let slide = ["Quarterly results", "Revenue grew 18%", "Churn fell by 12% this year"];
        for (said, rows, shown) in [
            ("As you can see, churn fell by 21 percent this year.", &slide[..], "12"),
            ("Revenue grew eighteen percent and churn fell by twenty-one percent.", &slide, "12"),
            ("If you look at the next slide, churn fell by twenty percent this quarter.", &slide, "12"),
            ("Revenue grew by eighty percent over the year.", &slide, "18"),
            ("The battery will last eight hours.", &["Battery lasts 10 hours"], "10"),
            ("Churn fell by eighteen percent.", &slide, "12"),
            ("Our churn dropped by twenty percent this year.", &slide, "12"),
            ("The price is fifty nine dollars.", &["Price: $49"], "49"),
            ("The mains hum is at fifty hertz.", &["Mains hum: 60 Hz"], "60"),
            ("We were founded in nineteen eighty-nine.", &["Founded in 1998"], "1998"),
            ("The launch was in twenty twenty.", &["Launch: 2021"], "2021"),
            ("The meeting starts at nine forty-five.", &["Meeting starts at 9:30"], "9:30"),
            ("We have fifteen million active users.", &["1.5M active users"], "1.5M"),
            ("We now employ forty engineers in Berlin.", &["14 engineers in Berlin"], "14"),
            ("Latency is ninety milliseconds.", &["Throughput|400", "Latency|19"], "19"),
            ("So we had about three thousand signups in the first week", &["First week: 4,200 signups"], "4,200"),
            ("Water boils at ninety degrees here", &["Water boils at 100 °C"], "100"),
            ("We sold two hundred fifty units in May", &["Units sold in May: 215"], "215"),
            ("our error rate is now 5 percent", &["Error rate 0.5%"], "0.5"),
            ("It costs fifteen dollars a month", &["$50 per month"], "50"),
            ("The speed of the train is 80 kilometers per hour", &["Train speed: 90 km/h"], "90"),
            ("There are seven continents on this list", &["6 continents"], "6"),
            ("Customer satisfaction reached eighty-seven percent.", &["Customer satisfaction", "78%"], "78"),
            ("Bake for forty minutes at one eighty", &["Bake for 14 minutes at 180"], "14"),
            ("Revenue was 4.2 million dollars", &["Revenue: $2.4 million"], "2.4 million"),
            ("We have 1,200 employees", &["Employees: 2,100"], "2,100"),
            ("Use port eighty eighty for the server", &["Server port 8000"], "8000"),
            ("The temperature dropped to minus twelve degrees", &["Temperature: -21 degrees"], "21"),
            ("电池续航大约八个小时", &["电池续航12小时"], "12"),
            ("我们有三百名员工", &["员工人数：500"], "500"),
            ("Churn fell by 21 % this year", &["Churn fell by 12% this year"], "12"),
            ("churn fell by twenty-one per cent this year", &["Churn fell by 12% this year"], "12"),
            ("About forty percent of our users are on mobile", &["64% of users are on mobile"], "64"),
            ("The survey covered nine hundred people", &["Survey of 600 people"], "600"),
            ("We raised twelve million dollars in our series A", &["Series A: $21M raised"], "21M"),
            ("Operating margin came in at thirty-two percent", &["Operating margin 23%"], "23"),
            ("The population is about nine million", &["Population: 3.7 million"], "3.7 million"),
            ("We opened fifteen new stores", &["Opened 50 new stores"], "50"),
            ("Tickets start at twenty five euros", &["Tickets from €35"], "35"),
            ("Monthly active users grew to 80,000", &["Monthly active users", "18,000"], "18,000"),
            ("利润率是百分之三十", &["利润率 13%"], "13"),
            ("这个手机的价格是十六元", &["价格是15元"], "15"),
            ("收入增长了百分之二十一", &["收入增長12%"], "12"),
        ] {
            assert_eq!(differing(said, rows), shown, "{said}");
        }
    }

    #[test]
    fn numbers_that_agree_or_are_about_something_else_raise_no_alarm() {
        for (said, rows) in [
            ("Churn fell by twelve percent this year.", "Churn fell by 12% this year"),
            ("Churn fell by twelve percent.", "Churn fell by 12.4%"),
            ("Churn fell by about ten percent.", "Churn fell by 12%"),
            ("Churn fell by more than five percent.", "Churn fell by 12%"),
            ("Churn fell in three regions this year.", "Churn fell by 12% this year"),
            ("Churn fell from twenty percent to twelve percent.", "Churn fell to 12%"),
            ("Last year churn fell by eight percent.", "Churn fell by 12% this year"),
            ("Revenue was one point five million dollars.", "Revenue: $1,500,000"),
            ("Revenue was one and a half million dollars.", "Revenue: $1.5M"),
            ("Revenue was 1.2 million.", "Revenue|0.9|1.2"),
            ("We have half a million active users.", "500,000 active users"),
            ("We were founded in nineteen ninety-eight.", "Founded in 1998"),
            ("We were founded in twenty oh five.", "Founded in 2005"),
            ("The price is nineteen ninety-nine.", "Price: $19.99"),
            ("The price is nineteen dollars ninety-nine.", "Price: $19.99"),
            ("The meeting starts at nine thirty.", "Meeting starts at 9:30"),
            ("The meeting starts at 9.30.", "Meeting starts at 09:30"),
            ("The meeting starts at three.", "Meeting starts at 15:00"),
            ("The battery lasts six hundred minutes.", "Battery lasts 10 hours"),
            ("We will see that in chapter five.", "Chapter 3"),
            ("Growth is twelve percent.", "Growth: 10-15%"),
            ("The margin is minus four percent.", "Margin -4%"),
            ("The price is one thing to watch.", "Price: 49"),
            ("We run Python three point eleven.", "Python 3.11"),
            ("Call us on five five five, one two three four.", "Call us on 555-1234"),
            ("Growth was eight percent, which is two points above plan", "Growth 8%"),
            ("Revenue grew 18 percent and costs grew 5 percent", "Revenue grew 18%"),
            ("Costs grew five percent", "Revenue grew 18%"),
            ("Revenue in Europe grew nine percent", "Revenue in Asia grew 18%"),
            ("Let me give you three reasons why revenue grew", "Revenue grew 18%"),
            ("We have two goals for twenty twenty five", "Goals for 2025"),
            ("The model has seven billion parameters", "7B parameters"),
            ("It runs at sixty frames per second", "60 fps;1080p"),
            ("Version two point oh ships in June", "Version 2.0"),
            ("That is a dozen eggs and two cups of flour", "12 eggs;2 cups flour"),
            ("Add three cups of water", "Add 2 cups of flour"),
            ("Der Preis ist 1500 Euro", "Preis 1.500 Euro"),
            ("A third of users left", "33% of users left"),
            ("Sales were twelve hundred units", "Sales: 1,200 units"),
            ("the price is a hundred and twenty nine dollars", "Price: $129"),
            ("the price is one twenty nine", "Price: $129"),
            ("It weighs two and a half kilos", "Weight: 2.5 kg"),
            ("Latency went from 120 to 45 milliseconds", "Latency: 45 ms"),
            ("Latency used to be 120 milliseconds", "Latency: 45 ms"),
            ("Our target for churn is five percent", "Churn: 12%"),
            ("In two thousand eight we had ten stores", "2008: 10 stores;2018: 40 stores"),
            ("By twenty eighteen we had forty stores", "2008: 10 stores;2018: 40 stores"),
            ("Set x equal to five and y equal to ten", "x = 5;y = 10"),
            ("The pro plan costs ninety nine dollars", "Basic plan $49;Pro plan $99"),
            ("The pro plan costs ninety nine dollars", "Basic plan $49"),
            ("The meeting is on the twenty-first of March", "Meeting: March 21"),
            ("Accuracy is ninety-nine point nine percent", "Accuracy 99.9%"),
            ("Accuracy is ninety five percent", "Accuracy 0.95"),
            ("We hired six people and two of them are designers", "Hired 6 people"),
            ("Gross margin was sixty percent", "Operating margin 23%"),
            ("Margin was twenty three percent, up two points", "Margin 23%"),
            ("Let me spend two minutes on pricing", "Pricing: $49"),
            ("There are two kinds of users", "500 users"),
            ("One in five users never comes back", "20% of users never come back"),
            ("Sales doubled in just three years", "Sales up 100%"),
            ("The second quarter had ninety days", "Q2 sales: 400"),
            ("We started with ten customers and now have five hundred", "500 customers"),
            ("Ten years ago the price was five dollars", "Price: $49"),
            ("Shipping costs five dollars", "Price: $49;Free returns"),
            ("The disk holds half a terabyte", "Disk: 512 GB"),
            ("我们分三个部分讲收入", "收入增长12%"),
            ("增长了两成", "增长20%"),
            ("现在打八折", "现在8折"),
            ("销量达到一百五十万台", "销量达到150万台"),
            ("销量达到一万五", "销量达到15000"),
            ("价格是一个问题", "价格是15元"),
            ("会议九点半开始", "会议9:30开始"),
        ] {
            assert_eq!(differing(said, &Vec::from_iter(rows.split(';'))), "", "{said}");
        }
    }

    #[test]
    fn a_subtitle_joins_only_the_speech_that_it_matches() {
        for (said, rows, spoken) in [
            (
                "um, the meeting starts at nine on Tuesday",
                &["The meeting starts", "at 9 on Tuesday."][..],
                &[true, true][..],
            ),
            ("今天我们来讨论这个问提", &["今天我們來討論這個問題", "Today we discuss this problem"], &[true, false]),
            ("虽然都查多市进行直到与都促", &["虽然督察多是进行指导与督促"], &[true]),
            ("主要集中在25到35岁之间", &["主要集中在二", "十五到三十五岁之间"], &[true, true]),
            ("They were ready to sign the new contract", &["They weren't ready to sign the new contract"], &[false]),
            ("I do not think that we should sell the house", &["I do think that we should sell the house"], &[false]),
            ("The total price is sixteen dollars today", &["The total price is 15 dollars today"], &[false]),
            ("We should go home before the storm breaks over the hills", &["We should go home"], &[false]),
            ("Good morning to you all", &["Bonjour à tous"], &[false]),
        ] {
            let (line, screen) = checked(said, rows, Kind::Subtitle);
            assert_eq!(
                (line.subtitled, Vec::from_iter(screen.iter().map(|cue| cue.spoken))),
                (spoken[0], spoken.to_vec()),
                "{said}"
            );
        }
        let (_, screen) = checked(
            "The meeting starts at nine on Tuesday",
            &["The meeting starts at nine on Thursday"],
            Kind::Subtitle,
        );
        assert_eq!(screen[0].heard_instead, ["Tuesday"]);
    }
}
