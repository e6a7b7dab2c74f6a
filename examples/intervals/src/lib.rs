//! Merges the busy times of a calendar. It has a bug on purpose, for `switchback fix` to find.

/// A start and an end, in minutes after midnight.
pub type Span = (u32, u32);

/// Joins spans that overlap or touch.
pub fn merge(mut spans: Vec<Span>) -> Vec<Span> {
    spans.sort();
    let mut merged: Vec<Span> = Vec::new();
    for (start, end) in spans {
        match merged.last_mut() {
            Some(last) if start < last.1 => last.1 = last.1.max(end),
            _ => merged.push((start, end)),
        }
    }
    merged
}

/// The minutes that at least one span covers.
pub fn busy_minutes(spans: Vec<Span>) -> u32 {
    merge(spans).iter().map(|(start, end)| end - start).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn separate_spans_stay_apart() {
        assert_eq!(merge(vec![(90, 120), (0, 30)]), [(0, 30), (90, 120)]);
    }

    #[test]
    fn overlapping_spans_join() {
        assert_eq!(merge(vec![(0, 60), (10, 20), (45, 90)]), [(0, 90)]);
    }

    #[test]
    fn touching_spans_join() {
        assert_eq!(merge(vec![(0, 30), (30, 60)]), [(0, 60)]);
    }

    #[test]
    fn overlap_is_counted_once() {
        assert_eq!(busy_minutes(vec![(0, 60), (30, 90)]), 90);
    }
}
