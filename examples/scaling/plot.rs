//! Time by the number of ranks, as an SVG.

use std::path::Path;

use plotters::prelude::*;

/// Draws each named curve of ranks and microseconds.
pub fn draw(path: &Path, curves: &[(&str, Vec<(usize, f64)>)]) -> anyhow::Result<()> {
    let slowest = curves.iter().flat_map(|(_, points)| points).map(|it| it.1).fold(1.0, f64::max);
    let area = SVGBackend::new(path, (760, 440)).into_drawing_area();
    area.fill(&WHITE)?;
    let ranks = (2..160usize).log_scale().with_key_points(vec![2, 4, 8, 16, 32, 48]);
    let mut chart = ChartBuilder::on(&area)
        .caption("Modelled time on the SCC (lower is better)", ("sans-serif", 20))
        .margin(16)
        .x_label_area_size(44)
        .y_label_area_size(70)
        .build_cartesian_2d(ranks, (1.0..slowest * 1.5).log_scale())?;
    (chart.configure_mesh().max_light_lines(0).label_style(("sans-serif", 15)))
        .x_desc("ranks")
        .y_desc("microseconds")
        .y_label_formatter(&|micros| format!("{micros:.0}"))
        .draw()?;
    for (index, (name, points)) in curves.iter().enumerate() {
        let style = HSLColor(index as f64 / curves.len() as f64, 0.8, 0.4).filled().stroke_width(2);
        (chart.draw_series(LineSeries::new(points.clone(), style).point_size(3))?.label(*name))
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    (chart.configure_series_labels().position(SeriesLabelPosition::MiddleRight))
        .label_font(("sans-serif", 15))
        .draw()?;
    Ok(area.present()?)
}
