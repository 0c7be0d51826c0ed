//! The plot of latency by size.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use plotters::prelude::*;

const COLOURS: [RGBColor; 3] = [RGBColor(0, 90, 181), RGBColor(86, 180, 233), RGBColor(213, 94, 0)];

/// Draws each named curve of bytes and nanoseconds.
pub fn draw(path: &Path, curves: &[(&str, Vec<(usize, f64)>)]) -> Result<()> {
    let points = || curves.iter().flat_map(|(_, points)| points);
    let largest = points().map(|point| point.0).fold(8, usize::max);
    let slowest = points().map(|point| point.1).fold(100.0, f64::max);

    let area = SVGBackend::new(path, (720, 400)).into_drawing_area();
    area.fill(&WHITE)?;
    let sizes = (8..largest).log_scale().with_key_points((1..8).map(|n| 1 << (3 * n)).collect());
    let mut chart = ChartBuilder::on(&area)
        .caption("Echo between two cores, one way (lower is better)", ("sans-serif", 20))
        .margin(16)
        .x_label_area_size(30)
        .y_label_area_size(56)
        .build_cartesian_2d(sizes, (30.0..slowest * 1.5).log_scale())?;
    (chart.configure_mesh().max_light_lines(0).label_style(("sans-serif", 15)))
        .x_label_formatter(&|bytes| size(*bytes))
        .y_label_formatter(&|ns| format!("{:?}", Duration::from_nanos(ns.round() as u64)))
        .draw()?;
    for ((name, points), colour) in curves.iter().zip(COLOURS) {
        let style = colour.filled().stroke_width(2);
        (chart.draw_series(LineSeries::new(points.clone(), style).point_size(3))?.label(*name))
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    (chart.configure_series_labels().position(SeriesLabelPosition::UpperLeft))
        .label_font(("sans-serif", 16))
        .background_style(WHITE)
        .draw()?;
    Ok(area.present()?)
}

pub fn size(bytes: usize) -> String {
    humansize::format_size(bytes, humansize::BINARY)
}
