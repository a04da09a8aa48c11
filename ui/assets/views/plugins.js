// The list of plugins.
import { h } from '../dom.js';
import { gate, heading, pluginLink, table, volumesURL } from '../parts.js';
import { healthyControllers, healthyNodes, pluginBadge } from '../status.js';

export const title = () => 'Plugins';

export const sources = () => ({ plugins: { path: ['plugins'] } });

export const render = ({ plugins }) => [
  heading('Plugins'),
  gate(plugins, (rows) => h('section.card', table(rows, (plugin) => plugin.ID, {
    Plugin: (plugin) => pluginLink(plugin.ID),
    Health: pluginBadge,
    Controllers: healthyControllers,
    Nodes: healthyNodes,
    Provider: (plugin) => plugin.Provider,
    Version: (plugin) => plugin.Version,
    Volumes: (plugin) => h('a', { href: volumesURL({ plugin_id: plugin.ID }) }, 'List them'),
  }, 'No plugin has registered yet.'))),
];
