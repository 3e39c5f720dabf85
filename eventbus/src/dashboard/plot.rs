//! A quantity over the last minutes, as inline SVG. The labels are HTML, so that they keep their
//! size at any width.

use std::time::Duration;

use maud::{Markup, html};

use crate::dashboard::words::number;

pub(super) const WINDOW: Duration = Duration::from_secs(5 * 60);

const WIDTH: f64 = 300.0;
const HEIGHT: f64 = 100.0;

/// `points` are ages and values, oldest first.
pub(super) fn plot(title: &str, unit: &str, points: &[(Duration, f64)]) -> Markup {
    let latest = points.last().map_or(0.0, |(_, value)| *value);
    let peak = points.iter().map(|(_, value)| *value).fold(0.0, f64::max);
    let top = round_up(peak);
    let x = |age: Duration| WIDTH * (1.0 - age.div_duration_f64(WINDOW));
    let corner = |&(age, value): &(Duration, f64)| {
        format!("{:.1},{:.1} ", x(age), HEIGHT * (1.0 - value / top))
    };
    let now = points.last().map(|(_, value)| (Duration::ZERO, *value));
    let line: String = points.iter().chain(&now).map(corner).collect();
    let first = points.first().map_or(WIDTH, |(age, _)| x(*age));
    let minutes = WINDOW.as_secs() / 60;
    let described = format!("{title}: at most {} {unit} in {minutes} minutes", figure(peak));
    html! {
        figure.card.plot {
            figcaption { h2 { (title) } span { strong { (figure(latest)) } " " (unit) } }
            .scale aria-hidden="true" {
                span { (figure(top)) } span { (figure(top / 2.0)) } span { "0" }
            }
            svg viewBox=(format!("0 0 {WIDTH} {HEIGHT}")) preserveAspectRatio="none" role="img"
                aria-label=(described) {
                path.grid d=(format!("M0 0H{WIDTH}M0 {}H{WIDTH}M0 {HEIGHT}H{WIDTH}", HEIGHT / 2.0)) {}
                polygon.area points=(format!("{first:.1},{HEIGHT} {line}{WIDTH},{HEIGHT}")) {}
                polyline.line points=(line) {}
            }
            .times aria-hidden="true" { span { (minutes) " minutes ago" } span { "now" } }
        }
    }
}

/// The next of 2, 4, 6, 10, 20 and so on, whose halves are whole too.
fn round_up(value: f64) -> f64 {
    let decade = 10f64.powf(value.max(2.0).log10().floor());
    let steps = [1.0, 2.0, 4.0, 6.0].map(|step| step * decade);
    steps.into_iter().find(|step| *step >= value.max(2.0)).unwrap_or(10.0 * decade)
}

fn figure(value: f64) -> String {
    if value < 10.0 && value.fract() != 0.0 {
        format!("{value:.1}")
    } else {
        number(value.round() as u64)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_scale_ends_at_a_round_figure_that_holds_the_peak() {
        let tops = [0.0, 0.3, 3.0, 10.0, 11.0, 590.0, 601.0].map(super::round_up);
        assert_eq!(tops, [2.0, 2.0, 4.0, 10.0, 20.0, 600.0, 1000.0]);
    }
}
