"""The style sheets. Colours are the host's theme variables, with fallbacks for other hosts."""

import re

_SHARED = """
.niu { --dim: var(--jp-content-font-color2, #777); --line: var(--jp-border-color2, #8884);
  --wash: #8881; --accent: var(--jp-brand-color1, #1976d2); --bad: var(--jp-error-color1, #d32f2f);
  font-family: var(--jp-content-font-family, system-ui, sans-serif); font-size: 14px;
  line-height: 1.5; overflow-wrap: anywhere; max-width: 60em; padding: 4px 0 }
.niu summary { cursor: pointer; display: list-item }
.niu .niu-dim, .niu .niu-foot, .niu .niu-steps > summary { color: var(--dim) }
.niu small, .niu .niu-steps > summary, .niu .niu-node { font-size: 12px }
.niu .niu-steps, .niu .niu-decided, .niu .niu-sources, .niu .niu-foot { margin-top: 4px }
.niu .niu-step { font-size: 12px; margin-left: 27px }
.niu .niu-node > :not(summary) { margin-left: 28px }
.niu .niu-decided, .niu .niu-stopped { color: var(--dim) }
.niu .niu-sources { font-size: 12px }
.niu .niu-stopped { font-size: 13px; margin: 4px 0 }
.niu .niu-mark { display: inline-block; width: 1em }
.niu .niu-good { color: var(--jp-success-color1, #388e3c) }
.niu .niu-bad { color: var(--bad) }
.niu .niu-busy { color: var(--accent) }
.niu .niu-thought { color: var(--dim); font-size: 12px }
div.niu code { font-size: 90%; background: var(--wash); padding: 1px 4px; border-radius: 3px }
.niu .niu-answer { font-size: 15px; margin-top: 8px }
.niu .niu-answer :is(p, ul, ol, table, pre, blockquote) { margin: 0 0 10px }
.niu .niu-thinking { color: var(--dim); font-size: 12px; margin-bottom: 6px }
div.niu.niu .niu-answer [dir], div.niu.niu .niu-answer [dir] :is(p, li),
div.niu.niu table[dir] tr:nth-child(n) :is(th, td) { text-align: start }
.niu .niu-answer [dir] :is(code, pre) { direction: ltr; unicode-bidi: isolate }
.niu .niu-answer li :is(p, ul, ol) { margin: 0 }
.niu .niu-answer :is(h1, h2, h3, h4, h5, h6):nth-child(n) {
  font-size: 1.1em; line-height: 1.4; font-weight: 600; margin: 12px 0 6px }
.niu .niu-answer blockquote { padding: 0 12px; border-left: 3px solid var(--line) }
.niu .niu-answer pre { background: var(--wash); padding: 8px 12px; white-space: pre-wrap }
div.niu.niu :is(pre, code) { word-break: normal; overflow-wrap: break-word }
div.niu.niu .niu-card :is(pre, code) { overflow-wrap: anywhere }
.niu .niu-answer :is(pre code, .niu-plain) { background: none; padding: 0; font-size: 13px }
div.niu table { border-collapse: collapse; table-layout: auto; font-size: 13px; margin: 2px 0 }
div.niu table.niu-long { table-layout: fixed; width: calc(100% - 80px) }
div.niu table tbody tr:nth-child(n) { background: none }
div.niu.niu table tr:nth-child(n) :is(th, td) { text-align: left; vertical-align: top;
  max-width: none; padding: 3px 12px 3px 0; overflow-wrap: break-word }
.niu .niu-answer :is(th, td) { border-bottom: 1px solid var(--line) }
div.niu .niu-values th { color: var(--dim); font-weight: 400 }
div.niu.niu :is(.niu-values, .niu-card table) tr:nth-child(n) :is(th, td) {
  overflow-wrap: anywhere; min-width: 4.5em }
.niu .niu-said { margin-bottom: 10px }
div.niu blockquote.niu-prompt { margin: 2px 0; padding: 4px 10px; background: var(--wash);
  border-left: 3px solid var(--accent) }
div.niu blockquote.niu-record { font-size: 13px; margin: 6px 0; padding: 2px 10px;
  border-left: 3px solid var(--line) }
.niu .niu-record .niu-message { white-space: pre-wrap }
.niu .niu-plan :is(p, ul, ol, pre, h1, h2, h3, h4, h5, h6):nth-child(n) {
  font-size: inherit; margin: 2px 0 }
.niu img { max-width: 100% }
.niu .niu-run { margin: 8px 0; padding-left: 10px; border-left: 3px solid var(--line) }
.niu .niu-run .niu-answer { margin-top: 0 }
.niu .niu-out, .niu .niu-html-out { overflow-x: auto; overflow-wrap: normal }
.niu .niu-out pre { font-size: 13px; margin: 0 0 8px; padding: 0 12px; background: none }
.niu .niu-out img { background: #fff }
.niu .niu-out pre.niu-error-out { color: var(--bad) }
div.niu.niu .niu-html-out table tr:nth-child(n) :is(th, td) { text-align: right;
  padding: 3px 8px; border-bottom: 1px solid var(--line) }
.niu .niu-note, .niu .niu-error { font-size: 13px; margin: 6px 0; padding: 4px 10px;
  background: var(--wash); border-left: 3px solid var(--jp-warn-color1, #f57c00) }
.niu .niu-error { border-color: var(--bad); line-height: 1.7 }
.niu .niu-badge { font-weight: 500; border: 1px solid var(--line); border-radius: 9px;
  padding: 0 7px }
.niu .niu-recorded { font: inherit }
.niu .hl-k { color: var(--jp-mirror-editor-keyword-color, #282); font-weight: 600 }
.niu .hl-s { color: var(--jp-mirror-editor-string-color, #c44) }
.niu .hl-n, .niu .hl-b { color: var(--jp-mirror-editor-number-color, #282) }
.niu .hl-c { color: var(--jp-mirror-editor-comment-color, #488); font-style: italic }
.niu .hl-f { color: var(--jp-mirror-editor-def-color, #36d) }
"""

# Widgets are flex boxes by default. Taking their wrappers out of the layout makes the live output
# flow exactly as the saved one does, and lets the pieces of one block join up.
_LIVE = """
.niu.niu-live { display: flow-root; overflow: visible; margin: 0; padding-right: 0 }
.niu-live :is(.niu-html, .niu-flow), .niu-live .niu-html > div { display: contents;
  font-size: inherit; line-height: inherit; color: inherit }
.niu-live .niu-html > label { display: none }
.niu-live .niu-answer, .niu-live .niu-block { display: block; overflow: visible }
.niu-live .niu-answer:not(:has(.niu-html > div > *, .niu-answer > *)).widget-box { margin: 0 }
.niu-live .niu-stop { float: right; width: auto; min-width: 64px; height: 24px;
  line-height: 24px; margin: 0 0 0 8px; position: sticky; top: 4px; z-index: 2 }
.jp-OutputArea-output:has(> .niu-live), .jp-OutputArea-child:has(> * > .niu-live),
.jp-Cell:not(.jp-mod-outputsScrolled) .jp-OutputArea:has(> * > * > .niu-live) {
  overflow: visible !important }
.niu-unsaved { display: none }
.niu-live .niu-switch summary { position: relative; white-space: nowrap; height: 18px }
.niu-live .niu-count { margin: -18px 0 0 13px; font-size: 12px; color: var(--dim) }
.niu-live .niu-step.niu-beside { margin-top: -18px }
.niu-live .niu-switch:has(details:not([open])) ~ .niu-tree,
.niu-live .niu-switch:has(details:not([open])) + .niu-row .niu-body { display: none }
.niu-live .niu-row .niu-body { margin-left: 42px; font-size: 12px }
.niu-live .niu-draft { white-space: pre-wrap }
.niu-live .niu-answer:has(.niu-thinking:not([open])) .niu-draft { display: none }
.niu-live .niu-answer .niu-to:nth-child(n) { margin-bottom: 0; padding-bottom: 0 }
.niu-live .niu-answer .niu-from:nth-child(n) { margin-top: 0; padding-top: 0 }
.niu-live .niu-answer p:is(.niu-to, .niu-from) { display: inline }
.niu-live .niu-answer p.niu-from:not(.niu-to)::after { content: ""; display: block; height: 10px }
.niu-live .niu-card { border: 1px solid var(--accent); border-radius: 6px; padding: 10px 14px;
  margin: 8px 0; clear: both; overflow: auto }
.niu-live .niu-card.niu-settled { border-color: var(--line); opacity: .6 }
.niu.niu-live:has(> * > .niu-review) { max-width: none }
.niu-live .niu-grid { display: grid; align-items: baseline; margin-top: 8px; font-size: 13px;
  grid-template-columns: 28px max-content repeat(var(--columns), auto) max-content max-content }
.niu-live .niu-grid :is(.niu-line, .niu-cells, .niu-head) { display: contents }
.niu-live .niu-line::before { content: ""; grid-column: 1 / -1; border-top: 1px solid var(--line) }
.niu-live .niu-grid > .niu-card { grid-column: 1 / -1 }
.niu-live .niu-cells > * { padding: 4px 14px 4px 0; white-space: pre-wrap;
  overflow-wrap: break-word; max-width: 44em }
.niu-live .niu-cells > .niu-dim { max-width: 22em }
.niu-live .niu-review .widget-checkbox { width: 24px }
.niu-live .niu-review .niu-buttons button.niu-turner { width: 36px; min-width: 0 }
.niu-live .niu-review button { width: auto; min-width: 64px; flex: none }
.niu-live .niu-review .niu-head button { min-width: 0; margin: 0; padding: 0 14px 0 0;
  background: none; box-shadow: none; text-align: left; color: var(--dim) }
.niu-live .niu-head > :first-child { grid-column: 2 }
.niu-live .niu-sums { min-height: 1.5em; font-size: 13px }
.niu-live .niu-card.niu-away { display: none }
.niu-live .niu-why { flex: 1; min-width: 0; white-space: nowrap; overflow: hidden;
  text-overflow: ellipsis; margin-left: 6px }
.niu-live .niu-standing { height: 3em; overflow: auto; clear: both }
.niu-live .niu-title { font-weight: 600; margin-bottom: 4px }
.niu-live .niu-tool { margin-top: 6px }
.niu-live .niu-message { white-space: pre-wrap; margin-bottom: 6px }
.niu-live .niu-buttons { margin-top: 8px; min-height: 32px; align-items: center; gap: 6px;
  user-select: none }
.niu-live .widget-button { border-radius: 4px }
.niu-live .niu-buttons .widget-button { width: auto; min-width: 104px; margin: 2px 0 }
.niu-live .niu-input { width: min(100%, 34em); height: auto; margin: 6px 0 0; flex-wrap: wrap;
  overflow: visible }
.niu-live .niu-input > .widget-label { width: 100%; max-width: none; text-align: left;
  white-space: normal; line-height: 1.7 }
.niu-live .niu-input.niu-wide { width: 100% }
.niu-live .niu-input.niu-wide textarea { font-family: var(--jp-code-font-family, monospace) }
.niu-live .niu-input.widget-toggle-buttons button { width: auto; min-width: 64px }
.niu-live .niu-buttons { flex-wrap: wrap }
.niu-live .niu-wrong { color: var(--bad); font-size: 13px }
.niu-live .niu-input.widget-checkbox > .widget-label:first-child { display: none }
.niu-live .niu-input.niu-option { margin: 0 0 0 14px }
.niu-live .niu-group { font-size: 13px; margin-top: 8px }
.niu-live.niu-behind > .widget-button { width: auto; margin: 0 }
.niu.niu-behind.jupyter-widgets-disconnected { display: none }
.niu-live .niu-live .niu-prompt { margin-top: 10px }
.niu-live .niu-severed { display: none }
.niu-live.jupyter-widgets-disconnected .niu-severed { display: block }
.niu-live.jupyter-widgets-disconnected :is(.niu-stop, .niu-buttons, .niu-input, .niu-foot),
.niu-live.jupyter-widgets-disconnected .niu-severed ~ .niu-note,
.niu-live.jupyter-widgets-disconnected::before, .niu-live .jupyter-widgets-disconnected::before {
  display: none }
.niu-live.jupyter-widgets-disconnected .niu-card { border-color: var(--line); opacity: .6 }
.niu-live progress { width: min(60%, 24em); accent-color: var(--accent); margin-right: 10px }
"""

_DIALOGUE = """
.niu.niu-dialogue, .niu-dialogue .niu-stack { display: block; overflow: visible }
.niu-dialogue .niu-html, .niu-dialogue .niu-html > div { margin: 0; line-height: inherit }
.niu-dialogue > .niu-html, .niu-dialogue .niu-stack > .niu-html { display: block }
.niu-dialogue .niu-scroller { flex-direction: column-reverse; overflow: hidden auto;
  max-height: max(240px, 100dvh - 300px) }
.niu-dialogue .niu-scroller > .niu-stack { flex: none }
.niu-dialogue .niu-scroller > .niu-stack::after { content: ""; display: block; height: 1px;
  scroll-snap-align: end }
.niu-dialogue .niu-scroller:has(.niu-live) { animation: niu-to-turn .5s }
.niu-dialogue .niu-scroller:has(.niu-live .niu-card:not(.niu-settled)) {
  animation: niu-to-card .5s }
@keyframes niu-to-turn { from, to { scroll-snap-type: y mandatory } }
@keyframes niu-to-card { from, to { scroll-snap-type: y mandatory } }
.niu-dialogue .niu-scroller:has(.niu-live .niu-card:not(.niu-settled)) > .niu-stack::after {
  scroll-snap-align: none }
.niu-dialogue .niu-card:not(.niu-settled, .niu-card:not(.niu-settled) ~ *)::before { content: "";
  display: block; height: 1px; scroll-snap-align: start; scroll-margin-top: 16px }
.niu-dialogue .niu-live .niu-card { overflow: visible }
.niu.niu-dialogue { width: 100%; max-width: 48em; margin: 0 auto; padding-right: 0 }
div.niu.niu-dialogue blockquote.niu-prompt { margin: 16px 0 4px auto; width: fit-content;
  max-width: 85%; padding: 8px 14px; border: 0; border-radius: 16px 16px 4px 16px;
  background: color-mix(in srgb, var(--accent) 18%, transparent); white-space: pre-wrap }
.niu-dialogue .niu-typed { width: auto; margin: 12px 0 0 }
.niu-dialogue .niu-typed textarea { font: inherit; font-size: 16px; min-height: 48px;
  max-height: 30dvh; field-sizing: content; padding: 10px 12px; border-radius: 10px; resize: none }
.niu-dialogue .niu-send { margin-top: 8px; gap: 8px; flex-direction: row-reverse;
  flex-wrap: wrap }
.niu-dialogue .niu-send .widget-button { width: auto; min-width: 88px; height: 44px; margin: 0;
  border-radius: 8px }
.niu-dialogue .niu-send .niu-new { margin-right: auto }
.niu-dialogue .niu-gone .niu-severed,
.niu-dialogue.jupyter-widgets-disconnected :is(.niu-send, .niu-typed),
.niu-dialogue:has(.niu-live) > .niu-gone, .niu-dialogue.jupyter-widgets-disconnected::before,
.niu-dialogue .jupyter-widgets-disconnected::before { display: none }
.niu-dialogue.jupyter-widgets-disconnected .niu-gone .niu-severed { display: block }
"""


def _sheet(css: str) -> str:
    return "<style>" + re.sub(r"\s*([{};,>])\s*|(:) ", r"\1\2", " ".join(css.split())) + "</style>"


SAVED = _sheet(_SHARED)
_COLUMNS = "".join(f".niu-live .niu-columns-{n} {{ --columns: {n} }}" for n in range(2, 9))
LIVE = _sheet(_SHARED + _LIVE + _COLUMNS)
# A live output hides this line, but needs a moment to be drawn.
UNSAVED = _sheet(""".niu-unsaved { animation: niu-late 3s steps(1); overflow: hidden }
@keyframes niu-late { from { max-height: 0 } to { max-height: 9em } }""")
DIALOGUE = _sheet(_SHARED + _DIALOGUE)
