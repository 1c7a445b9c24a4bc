//! Our speed beside nginx + PHP-FPM as a bar chart in SVG.

pub struct Bar {
    pub title: String,
    /// How many times as fast we are, and aim to be.
    pub speed: f64,
    pub goal: f64,
}

const LEFT: f64 = 180.0;
const PLOT_WIDTH: f64 = 490.0;
const TOP: usize = 50;
const ROW: usize = 22;

pub fn draw(bars: &[Bar]) -> String {
    let most = (bars.iter().map(|bar| bar.speed.max(bar.goal))).fold(1.0, f64::max);
    let x = |speed: f64| (LEFT + PLOT_WIDTH * speed / most).round();
    let (par, bottom) = (x(1.0), TOP + ROW * bars.len());
    let rows = bars.iter().enumerate().map(|(index, bar)| {
        let Bar { title, speed, goal } = bar;
        let colour = if speed >= goal { "#2b7bba" } else { "#e69f00" };
        let (top, width, goal) = (TOP + ROW * index, x(*speed) - LEFT, x(*goal));
        let label = goal.max(x(*speed)) + 6.0;
        format!(
            r#"<g transform="translate(0 {top})"><text x="{LEFT}" dx="-8" y="13" text-anchor="end">{title}</text><rect x="{LEFT}" y="1" width="{width}" height="16" fill="{colour}"/><path d="M{goal} -1v20" stroke="black" stroke-width="2"/><text x="{label}" y="13">{speed:.2}×</text></g>
"#
        )
    });
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 730 {height}" width="730" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="white"/>
<text x="10" y="20" font-weight="bold">Speed as a multiple of nginx + PHP-FPM's</text>
<text x="10" y="38">The dashed line is nginx + PHP-FPM. A black mark is the target; an orange bar misses it.</text>
{rows}<path d="M{par} {TOP}V{bottom}" stroke="dimgray" stroke-dasharray="3"/>
</svg>
"#,
        height = bottom + 10,
        rows = rows.collect::<String>(),
    )
}
