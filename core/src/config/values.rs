//! Sizes, ages and retention rules as people type them.

use std::fmt::{self, Display};
use std::str::FromStr;
use std::time::Duration;

use serde::{Serialize, Serializer};

use crate::api::error::{Error, ErrorCode, Result};

const UNITS: [(char, u64); 5] = [('w', 604_800), ('d', 86_400), ('h', 3_600), ('m', 60), ('s', 1)];

/// A whole number of one unit, such as `30d`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Age {
    count: u32,
    unit: (char, u64),
}

impl Age {
    pub fn duration(self) -> Duration {
        Duration::from_secs(u64::from(self.count) * self.unit.1)
    }
}

impl FromStr for Age {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        // `M` could mean months, and reading it as minutes would delete nearly everything.
        let spelled = |letter: char, c: char| c == letter || (c != 'M' && c.eq_ignore_ascii_case(&letter));
        let parsed = UNITS.iter().find_map(|&unit| {
            let count = text.trim().strip_suffix(|c| spelled(unit.0, c))?.trim_end().parse().ok()?;
            (count > 0).then_some(Self { count, unit })
        });
        parsed.ok_or_else(|| {
            ErrorCode::Invalid.error(format!(
                "{text:?} is not a duration; write a whole number above 0 and one of s, m (minutes), h, d, w, as in 30d"
            ))
        })
    }
}

impl Display for Age {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.count, self.unit.0)
    }
}

impl Serialize for Age {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A retention rule: the newest so many snapshots, or those younger than an age.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Keep {
    Count(u64),
    Age(Age),
}

impl FromStr for Keep {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        text.trim().parse().map(Self::Count).or_else(|_| text.parse().map(Self::Age)).map_err(|_| {
            ErrorCode::Invalid.error(format!(
                "{text:?} is neither a count nor a duration; write 20, or 30d (units s, m for minutes, h, d, w)"
            ))
        })
    }
}

/// Reads a size such as `5GiB`, `500 MB` or a number of bytes.
pub fn parse_size(text: &str) -> Result<u64> {
    let size = text.trim().parse::<bytesize::ByteSize>().ok().map(|size| size.as_u64());
    size.filter(|&bytes| bytes > 0 && i64::try_from(bytes).is_ok()).ok_or_else(|| {
        ErrorCode::Invalid.error(format!("{text:?} is not a size; write a number above 0 and a unit, as in 5GiB"))
    })
}
