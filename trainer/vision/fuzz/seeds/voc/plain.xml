<?xml version="1.0" encoding="utf-8"?>
<annotation><filename>a.png</filename><size><width>64</width><height>48</height></size>
<object><name>cat</name><difficult>0</difficult><bndbox><xmin>4</xmin><ymin>5.5</ymin><xmax>24</xmax><ymax>15</ymax></bndbox></object>
<object><name><![CDATA[Dog]]></name><difficult>true</difficult><bndbox><xmin>-1</xmin><ymin>1e1</ymin><xmax>70</xmax><ymax>40</ymax></bndbox></object>
</annotation>
