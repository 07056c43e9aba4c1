"""The suite `miniwob`: the pages of MiniWoB++ (Liu et al., 2018), as the Farama Foundation's `miniwob` 1.1 has them.

A template is a page, with `_` for `-`. The page words the goal when the episode starts. A task's seed decides the
page's random choices, and a page that has few, such as `click_test`, gives the same instance in several splits.
"""

from fnmatch import fnmatch

from agentlab.tasks.miniwob.pages import MiniWob, verify
from agentlab.tasks.miniwob.solvers import solver_of
from agentlab.tasks.suite import Draw, Suite
from agentlab.tasks.task import Scenario

PAGES = """ascending-numbers bisect-angle book-flight book-flight-nodelay button-delay buy-ticket chase-circle
    choose-date choose-date-easy choose-date-medium choose-date-nodelay choose-list circle-center
    click-button click-button-sequence click-checkboxes click-checkboxes-large click-checkboxes-soft
    click-checkboxes-transfer click-collapsible click-collapsible-2 click-collapsible-2-nodelay
    click-collapsible-nodelay click-color click-dialog click-dialog-2 click-link click-menu click-menu-2
    click-option click-pie click-pie-nodelay click-scroll-list click-shades click-shape click-tab
    click-tab-2 click-tab-2-easy click-tab-2-hard click-tab-2-medium click-test click-test-2
    click-test-transfer click-widget copy-paste copy-paste-2 count-shape count-sides daily-calendar drag-box
    drag-circle drag-cube drag-items drag-items-grid drag-shapes drag-shapes-2 drag-single-shape
    drag-sort-numbers draw-circle draw-line email-inbox email-inbox-delete email-inbox-forward
    email-inbox-forward-nl email-inbox-forward-nl-turk email-inbox-important email-inbox-nl-turk
    email-inbox-noscroll email-inbox-reply email-inbox-star-reply enter-date enter-password enter-text
    enter-text-2 enter-text-dynamic enter-time find-greatest find-midpoint find-word focus-text focus-text-2
    form-sequence form-sequence-2 form-sequence-3 generate-number grid-coordinate guess-number
    highlight-text highlight-text-2 hot-cold hover-shape identify-shape login-user login-user-popup
    moving-items multi-layouts multi-orderings navigate-tree number-checkboxes odd-or-even order-food
    phone-book read-table read-table-2 resize-textarea right-angle scroll-text scroll-text-2 search-engine
    sign-agreement simon-says simple-algebra simple-arithmetic social-media social-media-all
    social-media-some stock-market terminal text-editor text-transform tic-tac-toe unicode-test
    use-autocomplete use-autocomplete-nodelay use-colorwheel use-colorwheel-2 use-slider use-slider-2
    use-spinner visual-addition"""
# Whole families, so that no variant of a held-out page is trained on.
HELD_OUT = """ascending-numbers buy-ticket click-dialog* click-option click-pie* daily-calendar draw-* enter-password
    find-greatest form-sequence* hot-cold multi-* odd-or-even order-food phone-book sign-agreement text-transform
    unicode-test"""
GOAL = "Do what the page asks."

miniwob = Suite("miniwob", 2, apps=(), budgets={"max_reply_tokens": 64, "max_episode_tokens": 400})


def _add(page: str) -> None:
    def build(draw: Draw) -> Scenario:
        # Five pages ask for other things in their mode `test` than in `train`. That is the `novel` split.
        draw.put("page", "instance", name=page, seed=draw.rng.getrandbits(48), mode="test" if draw.novel else "train")
        return Scenario(GOAL, environment=MiniWob, verifier=verify, solver=solver_of(page))

    build.__name__ = page.replace("-", "_")
    miniwob.template(page.partition("-")[0], held_out=any(fnmatch(page, each) for each in HELD_OUT.split()))(build)


for _page in PAGES.split():
    _add(_page)
