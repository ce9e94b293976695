#include "cli/terminal.h"

#include <math.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "cli/render/escape.h"

#define BAR_WIDTH 24
#define BAR_DELAY_S 0.3
#define BAR_PERIOD_S 0.1

/* A process has one terminal and one set of signals. */
static volatile sig_atomic_t interrupted;
static struct {
    bool enabled;
    bool on_screen;
    char stage[64];
    double stage_start_s;
    double next_draw_s;
} bar;

size_t terminal_width(FILE *stream)
{
    struct winsize size;

    if (ioctl(fileno(stream), TIOCGWINSZ, &size) != 0)
        return 0;
    return size.ws_col ? MAX(size.ws_col, 20) : 80;
}

static bool takes_escapes(FILE *stream)
{
    const char *kind = getenv("TERM");

    return isatty(fileno(stream)) && !(kind && strcmp(kind, "dumb") == 0);
}

const char *style(const char *code)
{
    static int colour = -1;

    if (colour < 0) {
        const char *refused = getenv("NO_COLOR");
        colour = takes_escapes(stdout) && !(refused && *refused);
    }
    return colour ? code : "";
}

static void erase_bar(void)
{
    if (bar.on_screen)
        fputs("\r\033[K", stderr);
    bar.on_screen = false;
}

void say(const char *format, ...)
{
    struct text line = {0};
    va_list args;

    va_start(args, format);
    escape_terminal_format(&line, format, args);
    va_end(args);
    text_add_string(&line, "\n");

    erase_bar();
    fflush(stdout);
    text_flush(&line, stderr);
    text_reset(&line);
}

double seconds_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void note_interrupt(int signal_number)
{
    (void)signal_number;
    interrupted = true;
}

void interrupt_arm(void)
{
    const struct sigaction action = {.sa_handler = note_interrupt, .sa_flags = SA_RESETHAND};

    interrupted = false;
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

bool interrupt_pending(void)
{
    return interrupted;
}

static void add_amount(struct text *line, double amount)
{
    static const char *const prefixes[] = {"", "k", "M", "G", "T"};
    size_t prefix = 0;

    for (; amount >= 1000 && prefix + 1 < COUNT_OF(prefixes); prefix++)
        amount /= 1000;
    text_add_format(line, "%.*f%s", prefix > 0, amount, prefixes[prefix]);
}

static void draw_bar(uint64_t done, uint64_t total, double elapsed_s)
{
    const double share = total ? (double)MIN(done, total) / (double)total : 0;
    struct text line = {0};
    struct text fitted = {0};

    escape_terminal(&line, bar.stage, strlen(bar.stage));
    text_add_string(&line, "  ");
    if (total) {
        const size_t filled = (size_t)(share * BAR_WIDTH);

        text_add_repeated(&line, "█", filled);
        text_add_repeated(&line, "░", BAR_WIDTH - filled);
        text_add_format(&line, " %3.0f%%", share * 100);
    } else if (done) {
        add_amount(&line, (double)done);
    } else {
        text_add_format(&line, "%.1f s", elapsed_s);
    }
    if (done && elapsed_s >= BAR_PERIOD_S) {
        text_add_string(&line, "  ");
        add_amount(&line, (double)done / elapsed_s);
        text_add_string(&line, "/s");
        if (total)
            text_add_format(&line, "  %.0f s left", ceil(elapsed_s * (1 - share) / share));
    }
    add_fitted(&fitted, line.data, terminal_width(stderr) - 1);
    fprintf(stderr, "\r%s\033[K", fitted.data);
    bar.on_screen = true;
    text_reset(&line);
    text_reset(&fitted);
}

static bool report(void *context, const char *stage, uint64_t done, uint64_t total)
{
    (void)context;
    if (!bar.enabled)
        return !interrupted;

    const double now_s = seconds_now();
    if (strncmp(stage, bar.stage, sizeof bar.stage - 1) != 0) {
        snprintf(bar.stage, sizeof bar.stage, "%s", stage);
        bar.stage_start_s = now_s;
    }
    if (now_s >= bar.next_draw_s) {
        draw_bar(done, total, now_s - bar.stage_start_s);
        bar.next_draw_s = now_s + BAR_PERIOD_S;
    }
    return !interrupted;
}

varve_progress progress_begin(void)
{
    bar.enabled = takes_escapes(stderr);
    bar.stage[0] = '\0';
    bar.next_draw_s = seconds_now() + BAR_DELAY_S;
    interrupt_arm();
    return (varve_progress){.report = report};
}

void progress_end(void)
{
    erase_bar();
    bar.enabled = false;
}
