//! Draws each array as a line down the rows of the page, from the first row that uses it to the last.

use std::fmt::{self, Write};

use tine::ArrayUse;

/// The lanes share at most about this many pixels, unless that leaves each less than the least.
const WIDTH: usize = 240;
const PITCH: [usize; 2] = [5, 16];
/// How far below the top of a row its marks are.
const MARKS: usize = 24;
/// As many as the style sheet has.
const COLOURS: usize = 7;

pub struct Lanes {
    /// For each array its lane, and its first and last row.
    arrays: Vec<(usize, [usize; 2])>,
    count: usize,
}

pub fn colour(array: usize) -> usize {
    array % COLOURS
}

impl Lanes {
    pub fn new(rows: &[&[ArrayUse]], array_count: usize) -> Lanes {
        let mut arrays = vec![(0, [usize::MAX, 0]); array_count];
        let uses = || rows.iter().enumerate().flat_map(|(row, uses)| uses.iter().map(move |used| (row, used.array)));
        for (row, array) in uses() {
            arrays[array].1 = [row.min(arrays[array].1[0]), row];
        }
        let mut ends: Vec<usize> = Vec::new();
        for (row, array) in uses() {
            let (lane, [first, last]) = &mut arrays[array];
            if *first == row {
                *lane = ends.iter().position(|&end| end < row).unwrap_or(ends.len());
                ends.resize(ends.len().max(*lane + 1), 0);
                ends[*lane] = *last;
            }
        }
        Lanes { arrays, count: ends.len() }
    }

    fn pitch(&self) -> usize {
        (WIDTH / self.count.max(1)).clamp(PITCH[0], PITCH[1])
    }

    pub fn width(&self) -> usize {
        self.pitch() * self.count + PITCH[1]
    }

    /// One row's slice of the picture. It is as tall as the row, whatever that holds.
    pub fn write(&self, page: &mut String, row: usize, uses: &[ArrayUse]) -> fmt::Result {
        let x = |array: usize| self.width() - self.pitch() * self.arrays[array].0 - 3 * PITCH[1] / 2 + 4;
        page.push_str("<svg aria-hidden=\"true\">");
        if let Some(left) = uses.iter().map(|used| x(used.array)).min() {
            write!(page, "<path class=\"tie\" d=\"M{left} {MARKS}H{}\"/>", self.width())?;
        }
        for (array, &(_, [first, last])) in self.arrays.iter().enumerate() {
            if (first..=last).contains(&row) {
                let [from, to] = [(first, "0"), (last, "100%")]
                    .map(|(end, edge)| if end == row { MARKS.to_string() } else { edge.into() });
                write!(
                    page,
                    "<line class=\"c{}\" x1=\"{1}\" x2=\"{1}\" y1=\"{from}\" y2=\"{to}\"/>",
                    colour(array),
                    x(array)
                )?;
            }
        }
        for &ArrayUse { array, is_written, .. } in uses {
            let (colour, kind) = (colour(array), if is_written { "written" } else { "read" });
            write!(page, "<circle class=\"c{colour} {kind}\" cx=\"{}\" cy=\"{MARKS}\" r=\"4.5\"/>", x(array))?;
        }
        page.write_str("</svg>")
    }
}
