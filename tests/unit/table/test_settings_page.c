/* Holds docs/settings.md to the table of settings. After changing that table, run this from the
 * project's root with VARVE_UPDATE_DOCS=1. */
#include <stdio.h>
#include <stdlib.h>

#include "support/unit.h"
#include "table/settings/settings.h"

#define PAGE "docs/settings.md"
#define USUAL_PREFIX "timelake."
#define MARK "<!-- tests/unit/table/test_settings_page.c writes the rest of this page. -->\n"

/* The head of the page gives the syntax of each kind, so only what is special is spelled out. */
static void put_values(const struct setting *setting, struct buf *page)
{
    if (setting->kind == SETTING_LIST)
        buf_put_text(page, "list");
    else if (setting->kind == SETTING_BOOL)
        buf_put_text(page, "boolean");
    else if (setting->kind == SETTING_BYTES && setting->minimum <= 1)
        buf_put_text(page, "size");
    else if (setting->kind == SETTING_DURATION && setting->minimum <= 1)
        buf_put_text(page, setting->minimum ? "duration above zero" : "duration");
    else if (setting->kind == SETTING_DURATION_OR_OFF && !setting->minimum)
        buf_put_text(page, "duration or off");
    else
        setting_format_syntax(setting, page);
}

static void put_section(const char *scope, const char *heading, struct buf *page)
{
    size_t count;
    const struct setting *settings = settings_list(&count);

    buf_put_format(page, "\n## %s\n\n", heading);
    for (const struct setting *setting = settings; setting < settings + count; setting++) {
        if (strcmp(setting_scope_name(setting->scope), scope) != 0)
            continue;
        buf_put_format(page, "- `%s` (", setting->name);
        put_values(setting, page);
        if (setting->fallback)
            buf_put_format(page, "; `%s`", setting->fallback);
        buf_put_format(page, "): %s\n", setting->meaning);
    }
}

static void put_properties(struct buf *page)
{
    size_t count;
    const struct setting *settings = settings_list(&count);
    const char *separator = "";

    buf_put_text(page, "\n## Table properties\n\nA table stores a setting as `" USUAL_PREFIX
                       "NAME`, except for these: ");
    for (const struct setting *setting = settings; setting < settings + count; setting++) {
        if (!setting->property ||
            strncmp(setting->property, USUAL_PREFIX, strlen(USUAL_PREFIX)) == 0)
            continue;
        buf_put_format(page, "%s`%s`", separator, setting->property);
        separator = ", ";
    }
    buf_put_text(page, ".\n\nIt does not store ");
    separator = "";
    for (const struct setting *setting = settings; setting < settings + count; setting++) {
        if (setting->scope != SCOPE_HINT)
            continue;
        buf_put_format(page, "%s`%s`", separator, setting->name);
        separator = ", ";
    }
    buf_put_text(page, " or a lake's settings.\n");
}

static void read_page(struct buf *page)
{
    FILE *file = fopen(PAGE, "r");
    char block[4096];
    size_t length;

    assert_non_null(file);
    while ((length = fread(block, 1, sizeof block, file)) > 0)
        buf_put(page, block, length);
    fclose(file);
}

static void write_page(struct buf *page)
{
    FILE *file = fopen(PAGE, "w");

    assert_non_null(file);
    assert_int_equal(fwrite(page->data, 1, page->length, file), page->length);
    assert_int_equal(fclose(file), 0);
}

static void test_page_matches_the_table(void **state)
{
    struct buf page = {0};
    struct buf expected = {0};

    read_page(&page);

    const char *text = buf_text(&page);
    const char *mark = strstr(text, MARK);

    assert_non_null(mark);
    buf_put(&expected, text, (size_t)(mark - text) + strlen(MARK));
    put_section("creation", "Fixed at creation", &expected);
    put_section("table", "Table settings", &expected);
    put_section("session", "Session settings", &expected);
    put_section("lake", "Lake settings", &expected);
    put_section("managed", "Managed by Varve", &expected);
    put_properties(&expected);
    if (getenv("VARVE_UPDATE_DOCS"))
        write_page(&expected);
    else if (strcmp(text, buf_text(&expected)) != 0)
        fail_msg(PAGE " is out of date; run this test with VARVE_UPDATE_DOCS=1");
    buf_reset(&expected);
    buf_reset(&page);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_page_matches_the_table)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
