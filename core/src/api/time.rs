//! The clock, and times as people type them.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::error::{Error, ErrorCode, Result};
use crate::config::Age;

/// The system's clock, which a test can move. Clones move together.
#[derive(Debug, Clone, Default)]
pub struct Clock {
    ahead_ms: Arc<AtomicI64>,
}

impl Clock {
    pub fn now(&self) -> Timestamp {
        let now = Timestamp::now();
        now.checked_add(SignedDuration::from_millis(self.ahead_ms.load(Relaxed))).unwrap_or(now)
    }

    pub fn advance(&self, by: SignedDuration) {
        self.ahead_ms.fetch_add(i64::try_from(by.as_millis()).unwrap_or_default(), Relaxed);
    }
}

/// What a time means: a day runs from its first moment to its last, and any other time is one moment.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Period {
    pub start: Timestamp,
    pub end: Timestamp,
}

impl Period {
    /// Reads an age (`2h`, `3 days ago`), `now`, `today`, `yesterday`, a time of today, or an ISO 8601 date with or
    /// without a time and an offset. Without an offset it is local time in `zone`.
    pub fn parse(text: &str, now: Timestamp, zone: &TimeZone) -> Result<Self> {
        let (word, today) = (text.trim().trim_start_matches('@').to_ascii_lowercase(), zone.to_datetime(now).date());
        let ambiguous = |readings| Error::AmbiguousTime { text: text.to_owned(), readings };
        let invalid = || {
            let forms = "an age such as 2h or 3d, today, yesterday, 15:00, 2027-01-02 or 2027-01-02T15:00";
            ErrorCode::Invalid.error(format!("{text:?} is not a time; write {forms}"))
        };
        let moment = |time| Self { start: time, end: time };
        let day = |date: Date| {
            let start = |date: Date| zone.to_ambiguous_timestamp(date.to_datetime(Time::midnight())).compatible().ok();
            let end = start(date.tomorrow().ok()?)?.checked_sub(SignedDuration::from_nanos(1)).ok()?;
            Some(Self { start: start(date)?, end })
        };
        let local = |time: DateTime| {
            let problem = "or none, since the clocks changed then; add its offset, as in 2027-10-31T02:30+01:00";
            zone.to_ambiguous_timestamp(time).unambiguous().map(moment).map_err(|_| ambiguous(problem))
        };
        let numbers: Vec<&str> = word.split([' ', 't']).next().unwrap_or_default().split(['/', '.', '-']).collect();
        if numbers.len() >= 2 && numbers[0].len() <= 2 && numbers.iter().all(|number| number.parse::<u16>().is_ok()) {
            return Err(ambiguous("with the day or the month first; write the year first, as in 2027-01-02"));
        }
        if text.trim().ends_with('M') && word.parse::<Age>().is_ok() {
            return Err(ambiguous("as minutes or as months; write 3m for minutes, or 90d"));
        }
        match (word.as_str(), age(&word), word.parse::<Timestamp>(), word.parse::<DateTime>()) {
            ("now", ..) => Ok(moment(now)),
            ("today", ..) => day(today).ok_or_else(invalid),
            ("yesterday", ..) => today.yesterday().ok().and_then(day).ok_or_else(invalid),
            (_, Some(age), ..) => now.checked_sub(age.duration()).map(moment).map_err(|_| invalid()),
            (_, _, Ok(time), _) => Ok(moment(time)),
            _ if !word.contains(':') => word.parse().ok().and_then(day).ok_or_else(invalid),
            (.., Ok(time)) => local(time),
            _ => local(today.to_datetime(format!("{word:0>5}").parse().map_err(|_| invalid())?)),
        }
    }
}

/// An age, also with its unit spelled out and `ago` after it.
fn age(text: &str) -> Option<Age> {
    let text = text.strip_suffix("ago").unwrap_or(text).trim();
    let (count, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
    let unit = unit.trim();
    let units = ["seconds", "secs", "minutes", "mins", "hours", "hrs", "days", "weeks"];
    let letter = units.iter().find(|name| name.starts_with(unit))?.chars().next()?;
    format!("{count}{letter}").parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<(String, String)> {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let period = Period::parse(text, "2027-01-02T14:00:00Z".parse().unwrap(), &zone)?;
        Ok((format!("{:.0}", period.start), format!("{:.0}", period.end)))
    }

    #[test]
    fn a_time_is_a_moment_and_a_day_runs_to_its_end() {
        for (text, moment) in [
            ("2h", "2027-01-02T12:00:00Z"),
            ("@ 90 Minutes ago", "2027-01-02T12:30:00Z"),
            ("1 week", "2026-12-26T14:00:00Z"),
            ("9:30", "2027-01-02T08:30:00Z"),
            ("2027-01-02T15:00", "2027-01-02T14:00:00Z"),
            ("2027-01-02 15:00:05", "2027-01-02T14:00:05Z"),
            ("2027-01-02T15:00+08:00", "2027-01-02T07:00:00Z"),
        ] {
            assert_eq!(parse(text), Ok((moment.into(), moment.into())), "{text}");
        }
        for text in ["Yesterday", "2027-01-01"] {
            assert_eq!(parse(text), Ok(("2026-12-31T23:00:00Z".into(), "2027-01-01T22:59:59Z".into())));
        }
    }

    #[test]
    fn what_reads_two_ways_or_none_is_refused() {
        for text in ["01/02/2027", "1.2.27", "01-02", "01/02/2027 15:00", "3M", "2026-10-25T02:30", "2026-03-29T02:30"]
        {
            assert_eq!(parse(text).unwrap_err().code(), ErrorCode::Ambiguous, "{text}");
        }
        for text in ["", "soon", "2 months", "2027-13-01", "25:00", "5"] {
            assert_eq!(parse(text).unwrap_err().code(), ErrorCode::Invalid, "{text}");
        }
    }
}
