//! Converts between days since 1970 and dates. It is written by hand because Java's `GregorianCalendar`, which Connect
//! uses, is Julian before 15 October 1582. `jiff` has no Julian calendar, and no year beyond 9999.

pub(super) const MILLIS_A_DAY: i64 = 86_400_000;

const FIRST_GREGORIAN_DAY: i64 = -141_427;
/// The days from 1 March of the year 0 to 1970, in each calendar. Years are counted from March here, so that the leap
/// day comes last.
const GREGORIAN_EPOCH: i64 = 719_468;
const JULIAN_EPOCH: i64 = 719_470;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Date {
    /// 0 is 1 BC.
    pub year: i64,
    pub month: i64,
    pub day: i64,
}

impl Date {
    pub fn java(days: i64) -> Self {
        if days >= FIRST_GREGORIAN_DAY { Self::gregorian(days) } else { Self::after(0, days + JULIAN_EPOCH) }
    }

    pub fn gregorian(days: i64) -> Self {
        let cycles = (days + GREGORIAN_EPOCH).div_euclid(146_097);
        let rest = (days + GREGORIAN_EPOCH).rem_euclid(146_097);
        let centuries = (rest / 36_524).min(3);
        Self::after(400 * cycles + 100 * centuries, rest - 36_524 * centuries)
    }

    /// The days since 1970, in Java's calendar. A day past the end of its month runs on into the next month.
    pub fn days(self) -> i64 {
        let year = self.year - i64::from(self.month <= 2);
        let julian = 365 * year + year.div_euclid(4) + (153 * ((self.month + 9) % 12) + 2) / 5 + self.day - 1;
        let gregorian = julian - year.div_euclid(100) + year.div_euclid(400) - GREGORIAN_EPOCH;
        if gregorian >= FIRST_GREGORIAN_DAY { gregorian } else { julian - JULIAN_EPOCH }
    }

    pub fn day_of_year(self) -> i64 {
        self.days() - Self { month: 1, day: 1, ..self }.days() + 1
    }

    /// The date that is `days` after 1 March of `year`, if every fourth year is a leap year.
    fn after(year: i64, days: i64) -> Self {
        let cycles = days.div_euclid(1461);
        let rest = days.rem_euclid(1461);
        let years = (rest / 365).min(3);
        let day = rest - 365 * years;
        let months = (5 * day + 2) / 153;
        Self {
            year: year + 4 * cycles + years + i64::from(months >= 10),
            month: (months + 2) % 12 + 1,
            day: day - (153 * months + 2) / 5 + 1,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_calendar_changes_in_1582_and_every_day_comes_back() {
        assert_eq!(Date::java(FIRST_GREGORIAN_DAY - 1), Date { year: 1582, month: 10, day: 4 });
        assert_eq!(Date::java(11_016), Date { year: 2000, month: 2, day: 29 });
        (-800_000..200_000).step_by(7).for_each(|days| assert_eq!(Date::java(days).days(), days));
    }
}
