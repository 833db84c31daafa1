// Previews a preset, and applies it.

import { get, post, remove } from '../api.js';
import { inOrg, needsOwnRules } from '../app.js';
import { conditions } from '../ui/conditions.js';
import { dialogActions, openDialog } from '../ui/dialog.js';
import { code, fill, h } from '../ui/dom.js';
import { button, field, form, select, submit } from '../ui/form.js';
import { plural } from '../ui/format.js';
import { badge, toast } from '../ui/parts.js';
import { table } from '../ui/table.js';

export async function presetsDialog(done) {
  const [presets, rules] = await Promise.all([get(inOrg('tool-policies', 'presets')), get(inOrg('tool-policies'))]);
  const existing = new Set(rules.map((rule) => rule.name));
  const columns = [
    { title: 'Name', cell: (rule) => [rule.name, existing.has(rule.name) && h('span.tag', 'exists')] },
    { title: 'Action', cell: (rule) => badge(rule.action) },
    { title: 'Tool', cell: (rule) => [code(rule.tool), conditions(rule)] },
  ];
  const preview = h('div.preview');
  const showPreview = () => {
    const { description, policies } = presets[choice.selectedIndex];
    fill(preview, h('p', description), h('div.card', table(columns, policies)));
  };
  const choice = select(
    presets.map((preset) => preset.name),
    { onchange: showPreview },
  );
  showPreview();

  const build = (close) => {
    const apply = async () => {
      const { preset, created, skipped_existing } = await post(inOrg('tool-policies', 'presets', choice.value));
      toast(`${preset}: ${plural(created, 'rule')} created, ${skipped_existing} already there.`);
      await done();
      close();
    };
    const drop = async () => {
      await remove(inOrg('tool-policies', 'presets', choice.value));
      toast(`${choice.value}: its rules are removed.`);
      await done();
      close();
    };
    const hint = 'A preset adds ordinary rules for common tool names. Review them, and extend them for your own tools.';
    return form(
      apply,
      field('Preset', choice, hint),
      preview,
      dialogActions(
        button('Remove preset', drop, { class: 'danger', ...needsOwnRules() }),
        button('Cancel', close),
        submit('Apply preset', needsOwnRules()),
      ),
    );
  };
  openDialog('Presets', build, { wide: true });
}
