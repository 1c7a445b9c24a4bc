//! Our speed beside nginx + PHP-FPM as a bar chart in SVG.

pub struct Bar {
    pub title: String,
    /// How many times as fast we are.
    pub speed: f64,
}

const LEFT: f64 = 180.0;
const PLOT_WIDTH: f64 = 490.0;
const TOP: usize = 50;
const ROW: usize = 22;

pub fn draw(bars: &[Bar]) -> String {
    let most = (bars.iter().map(|bar| bar.speed)).fold(1.0, f64::max);
    let x = |speed: f64| (LEFT + PLOT_WIDTH * speed / most).round();
    let (par, bottom) = (x(1.0), TOP + ROW * bars.len());
    let rows = bars.iter().enumerate().map(|(index, bar)| {
        let Bar { title, speed } = bar;
        let (top, width) = (TOP + ROW * index, x(*speed) - LEFT);
        let label = x(*speed) + 6.0;
        format!(
            r##"<g transform="translate(0 {top})"><text x="{LEFT}" dx="-8" y="13" text-anchor="end">{title}</text><rect x="{LEFT}" y="1" width="{width}" height="16" fill="#2b7bba"/><text x="{label}" y="13">{speed:.2}×</text></g>
"##
        )
    });
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 730 {height}" width="730" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="white"/>
<text x="10" y="20" font-weight="bold">Speed as a multiple of nginx + PHP-FPM's</text>
<text x="10" y="38">The dashed line is nginx + PHP-FPM.</text>
{rows}<path d="M{par} {TOP}V{bottom}" stroke="dimgray" stroke-dasharray="3"/>
</svg>
"#,
        height = bottom + 10,
        rows = rows.collect::<String>(),
    )
}
